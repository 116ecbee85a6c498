"""Finds the columns that identify subjects, clusters and members."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import islice

from tsna_sdk.experiment import Experiment
from tsna_sdk.model.errors import InvalidInput, TableError, UnknownSubject
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.ids import clean_name, match_key
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.model.subjects import Subject
from tsna_sdk.tables.cells import format_id_cell
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.mapping.columns import ADD_HEADER_ADVICE, build_column_error, is_trial_export
from tsna_sdk.tables.names import has_digit, is_id_heading, is_member_heading, is_unit_heading, match_columns
from tsna_sdk.tables.readers.sheet import Labels
lazy from tsna_sdk.experiment.access import query_trial

ID_SAMPLE_SIZE = 20
NO_MEMBER_COLUMN = "none"
# What pandas and R call a first column that has no name.
_DEFAULT_HEADINGS = ("0", "V1")
# A number of up to this many digits can match a subject's id by chance.
_MAX_SHORT_ID_LENGTH = 3


def find_subject(trial: Experiment, subject_id: str) -> Subject | None:
    with suppress(UnknownSubject, InvalidInput):
        return trial.subject(subject_id)
    return None


def find_id_columns(
    table: Table, names: Sequence[str], is_clustered: bool, trial: Experiment | None = None
) -> list[int]:
    """Return the columns that together hold a subject's id. The ids in `trial` help to infer an unnamed one."""
    if len(names) > 1:
        return table.find_columns(names)
    if names or is_trial_export(table):
        index = table.find_column(names[0] if names else "subject")
    else:
        index = _infer_cluster_column(table, trial) if is_clustered else _infer_id_column(table, trial)
    heading = table.columns[index]
    is_subject = trial is not None and not is_id_heading(heading) and find_subject(trial, heading)
    if is_subject or _is_heading_like_cells(table, index):
        raise TableError(
            f"{quote_text(heading)} looks like an id and not a header, and its row would be left out. "
            "If it is a subject, add a header above it; if not, rename the column to id."
        )
    return [index]


def _infer_cluster_column(table: Table, trial: Experiment | None) -> int:
    """Return the column of cluster ids. A heading such as `id` is not enough, since it may be the members'."""
    candidates = match_columns(table.columns, "cluster") + match_columns(table.columns, "cluster_id")
    if not candidates and trial:
        candidates = _select_subject_columns(table, table.user_columns, trial, allow_short_ids=True)
    candidates = candidates or table.user_columns
    if len(candidates) != 1:
        raise TableError(
            "Which column holds the clusters? Name it with ",
            suggest_options(id=...),
            f": {table.format_headings(table.user_columns)}.",
        )
    return candidates[0]


def _infer_id_column(table: Table, trial: Experiment | None) -> int:
    """Return the only column that is named like an id, or has the trial's ids, or else numbers the units."""
    user_columns = table.user_columns
    named_columns = [
        index
        for index in user_columns
        if is_id_heading(table.columns[index]) and not _is_heading_like_cells(table, index)
    ]
    empty_columns = {index for index in named_columns if table.sample and not any(row[index] for row in table.sample)}
    candidates = [index for index in named_columns if index not in empty_columns]
    if trial and len(candidates) != 1:
        candidates = _select_subject_columns(table, candidates or user_columns, trial, bool(named_columns))
    if trial and len(candidates) == 1 and not _select_subject_columns(table, candidates, trial, allow_short_ids=True):
        candidates += _select_subject_columns(table, user_columns, trial, allow_short_ids=False)
        named_columns = candidates
    if len(candidates) == 1:
        return candidates[0]
    if empty_columns and empty_columns == set(named_columns):
        other_columns = [index for index in range(len(table.columns)) if index not in empty_columns]
        advice = f" {table.format_headings(named_columns)} is named like an id, but its first rows are empty."
        raise build_column_error(table, "id", other_columns, advice)
    if counters := table.counter_columns:
        advice = (
            f" {table.format_headings(counters)} is the survey tool's response counter, which is rarely the subject id."
        )
        raise build_column_error(table, "id", [*(named_columns or user_columns), *counters], advice)
    if not named_columns and _has_leading_unit_column(table):
        if trial:
            check_unit_column(table, user_columns[0], trial)
        return user_columns[0]
    raise build_column_error(table, "id", named_columns or user_columns, "" if named_columns else ADD_HEADER_ADVICE)


def _list_distinct_cells(table: Table, index: int) -> list[str]:
    """List the column's nonblank sampled cells, or nothing if two of them are equal."""
    cells = [format_id_cell(row[index], table.sheet) for row in table.sample if row[index]]
    return cells if len(set(cells)) == len(cells) else []


def _has_leading_unit_column(table: Table) -> bool:
    """Return whether the first column, and no other, is named like `Plot No.` and has distinct cells with digits."""
    candidates = [
        index
        for index in table.user_columns
        if is_unit_heading(table.columns[index])
        and (cells := _list_distinct_cells(table, index))
        and 2 * sum(map(has_digit, cells)) > len(cells)
    ]
    return bool(candidates) and candidates == table.user_columns[:1]


def check_unit_column(table: Table, index: int, trial: Experiment) -> None:
    """Raise if the id column `index` was inferred from a heading like `Plot No.`, and another has the trial's ids."""
    if is_id_heading(table.columns[index]):
        return
    cells_by_column = {other: _list_distinct_cells(table, other) for other in table.user_columns if other != index}
    stored_ids = find_stored_ids(trial, {cell for cells in cells_by_column.values() for cell in cells})
    if other_columns := [other for other, cells in cells_by_column.items() if not stored_ids.keys().isdisjoint(cells)]:
        raise build_column_error(table, "id", [index, *other_columns])


def _is_heading_like_cells(table: Table, index: int) -> bool:
    """Return whether the heading has the same form as the ids below it, as `ID-1` has above `ID-2`."""
    heading = table.columns[index]
    cells = [row[index] for row in table.sample if row[index] not in ("", heading)]
    if heading in _DEFAULT_HEADINGS and all(len(cell) > len(heading) for cell in cells):
        return False
    return re.sub(r"\d+", "0", heading) in {re.sub(r"\d+", "0", cell) for cell in cells}


def _select_subject_columns(
    table: Table, columns: Iterable[int], trial: Experiment, allow_short_ids: bool
) -> list[int]:
    """Return the `columns` in which most sampled cells, or most value labels, are ids of the trial's subjects."""
    sample = table.sample[:ID_SAMPLE_SIZE]
    ids_by_column = {
        index: [format_id_cell(row[index], table.sheet) for row in sample if row[index]] for index in columns
    }
    stored_ids = find_stored_ids(trial, {text for texts in ids_by_column.values() for text in texts})
    known_ids = {
        text
        for text, stored_id in stored_ids.items()
        if allow_short_ids or not stored_id.isdigit() or len(stored_id) > _MAX_SHORT_ID_LENGTH
    }
    return [
        index
        for index, texts in ids_by_column.items()
        if 2 * sum(text in known_ids for text in texts) > len(texts) or get_id_labels(table, index, trial)
    ]


def find_stored_ids(trial: Experiment, texts: Collection[str]) -> dict[str, str]:
    """Return the subject's stored id for each of `texts` that identifies a subject."""
    keys = {}
    for text in texts:
        with suppress(InvalidInput):
            keys[text] = match_key(clean_name(text))
    subjects = query_trial(trial, lambda reader: dict(reader.find_subjects(list(set(keys.values())))))
    return {text: subjects[key].subject for text, key in keys.items() if key in subjects}


def get_id_labels(table: Table, index: int, trial: Experiment) -> Labels:
    """Return the column's value labels if they are the subjects' ids, as after Stata's `encode`."""
    if not (labels := table.get_labels(index)):
        return {}
    sampled_labels = list(islice(labels.values(), ID_SAMPLE_SIZE))
    stored_ids = find_stored_ids(trial, sampled_labels)
    return labels if 2 * sum(label in stored_ids for label in sampled_labels) > len(sampled_labels) else {}


def has_unnamed_members(table: Table, names: Sequence[str]) -> bool:
    """Return whether `names`, from the `member` option, declares each row to be one member with no id."""
    return list(names) == [NO_MEMBER_COLUMN] and not match_columns(table.columns, NO_MEMBER_COLUMN)


def has_duplicate_ids(table: Table, id_columns: Sequence[int]) -> bool:
    """Return whether two sampled rows have the same id, as the members of a cluster do."""
    ids = [tuple(match_key(row[index]) for index in id_columns) for row in table.sample if row[id_columns[-1]]]
    return len(set(ids)) < len(ids)


def list_member_candidates(table: Table, reserved_columns: Collection[int]) -> list[int]:
    """List the columns that are named like a member's id, apart from `reserved_columns`."""
    return [
        index
        for index in table.user_columns
        if index not in reserved_columns and is_member_heading(table.columns[index])
    ]


def find_member_columns(table: Table, names: Sequence[str], reserved_columns: Collection[int]) -> list[int]:
    """Return the columns that together identify a member within a cluster, or none if members have no ids."""
    if has_unnamed_members(table, names):
        return []
    if names:
        columns = [table.find_column(name) for name in names]
        if not set(columns).isdisjoint(reserved_columns):
            raise TableError(
                f"member must be a column with no other role, got {table.format_headings(columns)}. Name another with ",
                suggest_options(member=...),
                ".",
            )
        return columns
    other_columns = [index for index in table.user_columns if index not in reserved_columns]
    unnamed_advice = " If each row is a member with no id, use ", suggest_options(member=[NO_MEMBER_COLUMN]), "."
    if not other_columns:
        raise TableError("This trial is clustered, and the file has no column for the members.", *unnamed_advice)
    candidates = match_columns(table.columns, "member") or list_member_candidates(table, reserved_columns)
    if len(candidates) != 1:
        area_advice = " If cluster ids restart in each area, add the area's column to ", suggest_options(id=...), "."
        raise TableError(
            build_column_error(table, "member", candidates or other_columns), *unnamed_advice, *area_advice
        )
    return candidates
