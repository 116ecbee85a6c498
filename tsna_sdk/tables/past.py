"""Reads an earlier trial's table, for planning a new trial."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean, pstdev
from typing import NamedTuple

import numpy as np

from tsna_sdk.filesystem.files import PathLike
from tsna_sdk.model.clustering import Clustering
from tsna_sdk.model.design_fields import MAX_TREATMENTS
from tsna_sdk.model.errors import TableError
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.stats.moments import compute_intraclass_correlation
from tsna_sdk.stats.variance_components import compute_explained_variance
from tsna_sdk.tables.layout.sheets import open_table
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.mapping.columns import find_required_column
from tsna_sdk.tables.options import ImportOptions, MissingCodes
from tsna_sdk.tables.parsing.arms import ARM_HEADINGS, find_control, get_cell_key
from tsna_sdk.tables.parsing.codes import CodeResolver, ValueCodes
from tsna_sdk.tables.parsing.columns import read_rows_with_arms
from tsna_sdk.tables.parsing.labels import strip_code

# Among more than two arms, a smaller group is probably a mistyped value.
MIN_ARM_SIZE = 5


class PastArm(NamedTuple):
    """One arm's observed subjects.

    Attributes:
        values: Their outcomes.
        baselines: Their baselines, if a column was named.
        strata: Their strata, if a column was named.

    Example:
        >>> planning.Empirical(*tables.PastArm([410, 395, 430], None, None))
        Empirical(3 outcomes, mean=411.7, sd=14.34)
    """

    values: list[float]
    baselines: list[float | None] | None
    strata: list[str] | None


class PastTrial(tuple[PastArm, ...]):
    """An earlier trial's arms, with the control last.

    Attributes:
        names: Their names, in the same order.
        clusters: Its clusters' size, intraclass correlation and explained variance, if their column was named.

    Example:
        >>> _ = Path("past.csv").write_text("arm,outcome\\n1,410\\n0,395\\n", "utf-8")
        >>> tables.read_past_trial("past.csv").control.values
        [395.0]
    """

    names: tuple[str, ...] = ()
    clusters: Clustering | None = None

    @property
    def treatment(self) -> PastArm:
        """The first treatment's subjects."""
        return self[0]

    @property
    def control(self) -> PastArm:
        """The control's subjects."""
        return self[-1]


class _ColumnIndexes(NamedTuple):
    arm: int
    outcome: int
    baseline: int | None
    stratum: int | None
    cluster: int | None


class _Observation(NamedTuple):
    """One row that has an outcome. The stratum and the cluster are match keys."""

    value: float
    baseline: float | None
    stratum: str
    cluster: str


def read_past_trial(
    path: PathLike,
    *,
    arm: str | None = None,
    outcome: str | None = None,
    control: str | None = None,
    baseline: str | None = None,
    stratum: str | None = None,
    cluster: str | None = None,
    missing: MissingCodes = (),
    accept: Collection[object] = (),
    decimal: str | None = None,
    sheet: str | None = None,
) -> PastTrial:
    """Read an earlier trial from a table with a row for each subject. Rows with no arm or no outcome are left out.

    Args:
        path: A CSV, TSV, zip, xlsx, xls, ods, Stata or SPSS file.
        arm: The column of arms, if it is not obvious.
        outcome: The column of outcomes, if it is not named `outcome`.
        control: The control's code or label, if it is not obvious.
        baseline: The column of baselines, if any.
        stratum: The column of strata, if any.
        cluster: The column of clusters, if those were randomized.
        missing: Codes or labels that mean no answer, each as `CODE` or `COLUMN=CODE`; or codes by column.
        accept: Measurements that look like such codes.
        decimal: The decimal mark, `.` or `,`, if a column does not show it.
        sheet: The sheet, if several fit.

    Returns:
        Each arm's subjects, with the control's last.

    Raises:
        TableError: The file or a value cannot be read, or it does not have from 2 to 20 arms.

    Example:
        >>> _ = Path("past.csv").write_text("group,outcome\\nvoucher,410\\nnone,395\\n", "utf-8")
        >>> treatment, control = tables.read_past_trial("past.csv")
        >>> treatment.values
        [410.0]
    """
    codes = ValueCodes.from_options(ImportOptions(missing=missing, accept=accept, decimal=decimal))

    def map_columns(table: Table) -> _ColumnIndexes:
        return _ColumnIndexes(
            arm=find_required_column(table, arm, ARM_HEADINGS, "arm"),
            outcome=find_required_column(table, outcome, ["outcome"], "outcome"),
            baseline=table.find_column(baseline) if baseline else None,
            stratum=table.find_column(stratum) if stratum else None,
            cluster=table.find_column(cluster) if cluster else None,
        )

    with open_table(path, None, sheet, [arm or "arm", outcome or "outcome"], map_columns) as (table, columns):
        observations_by_arm = _read_observations(table, columns, codes)
    labels = {get_cell_key(code): strip_code(label, code) for code, label in table.get_labels(columns.arm).items()}
    names = {key: labels.get(key, key) for key in observations_by_arm}
    _check_arm_sizes(observations_by_arm, names)
    control_key = find_control(names, control)
    keys = [*(key for key in names if key != control_key), control_key]
    past = PastTrial(
        PastArm(
            [observation.value for observation in observations],
            [observation.baseline for observation in observations] if baseline else None,
            [observation.stratum for observation in observations] if stratum else None,
        )
        for observations in map(observations_by_arm.__getitem__, keys)
    )
    past.names = tuple(names[key] for key in keys)
    past.clusters = _estimate_clustering(observations_by_arm) if cluster else None
    return past


def _read_observations(table: Table, columns: _ColumnIndexes, codes: ValueCodes) -> dict[str, list[_Observation]]:
    """Return the observations by arm key. Raise TableError, naming each invalid row."""
    value_columns = {name: index for name in ("outcome", "baseline") if (index := getattr(columns, name)) is not None}
    used_columns = [index for index in columns if index is not None]
    parser = read_rows_with_arms(table, [columns.arm], used_columns, CodeResolver(codes, table, value_columns))
    arms, values = parser.parse_groups(columns.arm).list_keys(), parser.parse_numbers(columns.outcome)
    baselines: Sequence[float | None] = (
        [None] * len(arms) if columns.baseline is None else parser.parse_numbers(columns.baseline)
    )
    strata = clusters = [""] * len(arms)
    if columns.stratum is not None:
        groups = parser.parse_groups(columns.stratum)
        strata = [match_key(groups.names.get(key, "")) for key in groups.list_keys()]
    if columns.cluster is not None:
        clusters = parser.parse_groups(columns.cluster, is_required=True).list_keys()
    parser.raise_problems()
    observations_by_arm = defaultdict(list)
    for arm, value, baseline, stratum, cluster in zip(arms, values, baselines, strata, clusters, strict=True):
        if value is not None:
            observations_by_arm[arm].append(_Observation(value, baseline, stratum, cluster))
    return observations_by_arm


def _check_arm_sizes(observations_by_arm: Mapping[str, list[_Observation]], names: Mapping[str, str]) -> None:
    """Raise unless there are two arms, or up to the maximum with `MIN_ARM_SIZE` observations each."""
    sizes = {key: len(observations) for key, observations in observations_by_arm.items()}
    if not 2 <= len(sizes) <= MAX_TREATMENTS + 1 or (len(sizes) > 2 and min(sizes.values()) < MIN_ARM_SIZE):
        arms = format_list(f"{quote_text(names[key])} ({size:,})" for key, size in sizes.items())
        raise TableError(
            f"The table must have 2 arms with outcomes, or up to {MAX_TREATMENTS + 1} with at least {MIN_ARM_SIZE} "
            f"outcomes each, got: {arms or 'none'}."
        )


def _estimate_clustering(observations_by_arm: Mapping[str, list[_Observation]]) -> Clustering:
    """Return the clusters' sizes and intraclass correlation, and what the baseline and strata explain of them."""
    clusters_by_arm = list(map(_group_by_cluster, observations_by_arm.values()))
    clusters = [cluster for arm_clusters in clusters_by_arm for cluster in arm_clusters]
    sizes, cluster_counts = list(map(len, clusters)), list(map(len, clusters_by_arm))
    if min(cluster_counts) < 2 or max(sizes) < 2:
        raise TableError(
            "cluster must give at least 2 clusters in each arm and 2 rows in some cluster, got "
            f"{min(map(len, clusters_by_arm))} and {max(sizes)}. Check that column."
        )
    values_by_arm = [[[member.value for member in cluster] for cluster in arm] for arm in clusters_by_arm]
    baselines = [[member.baseline for member in cluster if member.baseline is not None] for cluster in clusters]
    strata = np.array([cluster[0].stratum for cluster in clusters])
    explained = compute_explained_variance(
        mean=np.array([fmean(values) for arm in values_by_arm for values in arm]),
        size=np.array(sizes, dtype=float),
        arm=np.repeat(np.arange(len(cluster_counts)), cluster_counts),
        baseline=np.array([fmean(values) if values else np.nan for values in baselines]),
        stratum=strata,
    )
    sizes_by_stratum = [np.compress(strata == name, sizes).tolist() for name in np.unique(strata)]
    has_shared_strata = 1 < len(sizes_by_stratum) < len(sizes)
    return Clustering(
        size=fmean(sizes),
        icc=compute_intraclass_correlation(values_by_arm),
        size_cv=pstdev(sizes) / fmean(sizes),
        measured_on=len(sizes),
        correlation=explained.correlation if any(baselines) else None,
        strata_share=explained.strata_share if has_shared_strata else None,
        size_strata_share=compute_intraclass_correlation([sizes_by_stratum]) if has_shared_strata else 0.0,
    )


def _group_by_cluster(observations: list[_Observation]) -> list[list[_Observation]]:
    """Return the members of each cluster. Raise TableError if a cluster is in several strata."""
    members_by_cluster = defaultdict(list)
    for observation in observations:
        members_by_cluster[observation.cluster].append(observation)
    for key, members in members_by_cluster.items():
        if len(strata := {member.stratum for member in members}) > 1:
            raise TableError(
                f"The cluster {quote_text(key)} is in several strata: {format_list(sorted(strata))}. "
                "Name a column of strata that is constant within each cluster."
            )
    return list(members_by_cluster.values())
