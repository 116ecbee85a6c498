"""Detects cluster numbers that restart in each area, which would merge different clusters under one id."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from tsna_sdk.model.errors import TableError
from tsna_sdk.model.formatting import format_count, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.tables.cells import BLANK_TEXTS
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.names import format_cell, has_digit, simplify_name, split_words, strip_group_prefix
from tsna_sdk.tables.parsing.codes import ValueCodes
from tsna_sdk.tables.readers.sheet import DeclaredMissing, Row

# From the largest unit to the smallest. Units of one level nest in different orders in different countries.
_LEVELS = (
    "country pays pais region regiao province provincia prov state estado governorate oblast",
    "district distrito dist distt county department departement departamento prefecture zone zona division lga woreda "
    "kabupaten cercle zila constituency area site stratum strata",
    "subcounty subdistrict block taluk taluka tehsil mandal upazila thana municipality municipio commune comuna "
    "arrondissement canton chiefdom township kecamatan sector city town",
    "ward parish union kebele panchayat location sublocation",
    "village community aldea comunidad barangay school clinic facility hospital center centre cluster ea psu",
    "class classroom section group household hh compound plot",
)
_LEVEL_BY_WORD = {word: level for level, words in enumerate(_LEVELS) for word in words.split()}
_DEFAULT_CLUSTER_LEVEL = _LEVEL_BY_WORD["cluster"]
_QUALIFIERS = ("id", "code", "name", "no", "nr", "num", "number", "nom", "nombre", "of")
_FILLER_WORDS = {*_QUALIFIERS, "the", "de", "facto", "residence", "sample", "sampling"}
# Household variables can start with hh, and the DHS's country-specific ones start with s or sh.
_PREFIXES = ("hh", "s", "sh")
# A standard DHS variable, with the prefix of the household or men's recode, if any.
_DHS_VARIABLE = re.compile(r"[hm]?v(\d{3})")
_DHS_UNITS = {
    "000": "country",
    "001": "cluster",
    "002": "household",
    "021": "psu",
    "022": "stratum",
    "023": "stratum",
    "024": "region",
    "025": "area",
    "101": "region",
    "102": "area",
}
_TRIAL_STATES = {"pending", "observed", "missing", "withdrawn", "void"}


def _get_level(table: Table, index: int) -> int | None:
    """Return the level of the unit that a column's heading, DHS code or variable label names, or None."""
    heading = strip_group_prefix(table.columns[index])
    if (match := _DHS_VARIABLE.fullmatch(heading.casefold())) and match[1] in _DHS_UNITS:
        return _LEVEL_BY_WORD[_DHS_UNITS[match[1]]]
    level = _parse_level(heading)
    return _parse_level(table.get_variable_label(index)) if level is None else level


def _parse_level(text: str) -> int | None:
    """Return the level of the unit that text such as `q2_District code` names, or None."""
    words = [word.strip("0123456789") for word in split_words(text)]
    name = simplify_name("".join(word for word in words if len(word) > 1 and word not in _FILLER_WORDS))
    stems = name, *map(name.removeprefix, _PREFIXES), *map(name.removesuffix, _QUALIFIERS)
    return next((_LEVEL_BY_WORD[stem] for stem in stems if stem in _LEVEL_BY_WORD), None)


class AreaCheck:
    """Collects each cluster's values in the columns that are named like an area that contains clusters."""

    def __init__(
        self, table: Table, id_columns: Sequence[int], excluded_columns: Collection[int], codes: ValueCodes
    ) -> None:
        self._table, self._id_columns = table, id_columns
        levels = [_get_level(table, index) for index in id_columns]
        cluster_level = max(_DEFAULT_CLUSTER_LEVEL if level is None else level for level in levels)
        self.columns_used = [
            index
            for index in table.user_columns
            if index not in (*id_columns, *excluded_columns)
            and (level := _get_level(table, index)) is not None
            and level < cluster_level
            and not any(simplify_name(accepted) == simplify_name(table.columns[index]) for accepted in codes.accept)
        ]
        self._ignored_keys = BLANK_TEXTS | _TRIAL_STATES | {match_key(format_cell(code)) for code in codes.missing}
        # By column, cluster key and area key: the first row's number, cluster id and area.
        self._first_rows: dict[int, dict[str, dict[str, tuple[int, str, str]]]] = {
            index: defaultdict(dict) for index in self.columns_used
        }

    def add_row(self, row_number: int, cluster: str, row: Row) -> None:
        """Record the row's areas for `cluster`, unless they are blank or missing."""
        for index, areas_by_cluster in self._first_rows.items():
            area = self._table.format_label(row, index)
            if (
                cluster
                and area
                and not isinstance(row[index], DeclaredMissing)
                and match_key(area) not in self._ignored_keys
            ):
                area_key = match_key(area) if has_digit(area) else simplify_name(area)
                areas_by_cluster[match_key(cluster)].setdefault(area_key, (row_number, cluster, area))

    def check(self) -> None:
        """Raise if a cluster's rows lie in several areas, unless each of those lies within that cluster."""
        for index, areas_by_cluster in self._first_rows.items():
            cluster_counts = Counter(area_key for areas in areas_by_cluster.values() for area_key in areas)
            split_clusters = [
                areas
                for areas in areas_by_cluster.values()
                if len(areas) > 1 and any(cluster_counts[area_key] > 1 for area_key in areas)
            ]
            if not split_clusters:
                continue
            (first_row, cluster, first_area), (second_row, _, second_area), *_ = split_clusters[0].values()
            heading = self._table.columns[index]
            raise TableError(
                f"The rows of {format_count(len(split_clusters), 'cluster')} disagree on {quote_text(heading)}: "
                f"{quote_text(cluster)} has {quote_text(first_area)} in row {first_row} and "
                f"{quote_text(second_area)} in row {second_row}. If cluster ids restart in each {heading}, use ",
                suggest_options(id=[heading, *(self._table.columns[column] for column in self._id_columns)]),
                ". If each id is one cluster, fix the cells or confirm with ",
                suggest_options(accept=[heading]),
                ".",
            )
