"""Builds a roster's candidates. An allocation is permanent, so a row that may not be a subject needs confirmation."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from operator import itemgetter

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.experiment import Experiment
from tsna_sdk.experiment.access import query_trial
from tsna_sdk.model import baselines
from tsna_sdk.model.errors import DuplicateSubject, InvalidInput, TableError
from tsna_sdk.model.formatting import format_lines, quote_text
from tsna_sdk.model.id_pattern import check_id_matches
from tsna_sdk.model.ids import clean_name, match_key
from tsna_sdk.model.job_results import Problem, Progress
from tsna_sdk.model.record_list import RecordList
from tsna_sdk.model.remedies import Message, suggest_options
from tsna_sdk.model.roster import Roster
from tsna_sdk.tables.cells import BLANK_TEXTS, is_rounded_id
from tsna_sdk.tables.commands.consistency import ArmCheck
from tsna_sdk.tables.commands.roster_rows import RosterRow, read_roster_rows
from tsna_sdk.tables.header import MAX_TITLE_ROWS
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.mapping.id_columns import NO_MEMBER_COLUMN, find_subject
from tsna_sdk.tables.mapping.roles import RosterColumns
from tsna_sdk.tables.names import has_digit, simplify_name
from tsna_sdk.tables.options import ImportOptions
from tsna_sdk.tables.parsing.baselines import BaselineParser
from tsna_sdk.tables.parsing.codes import CodeResolver, ValueCodes
from tsna_sdk.tables.parsing.identifiers import SEPARATOR

# Ids of another form than the rest need confirmation if they are at most this share of the roster.
MAX_UNUSUAL_ID_SHARE = 1 / 3
# Fewer new subjects than this can lack a baseline by chance.
MIN_NEW_SUBJECTS_TO_CHECK = 5
_SHAPE_SAMPLE_SIZE = 200
_TEST_ID = re.compile(r"(?i)(test(ing)?|dummy|demo|prueba|essai)[\W_]*(id)?[\W_]*\d*")
# Central European, Cyrillic or UTF-8 text that was decoded as Windows-1252.
_MOJIBAKE = re.compile(r"[£¥¹³¯¼¾][^\W\d]|[^\W\d][£¥¹³¿¯¼¾]|[À-ÿ]{4}|Ã[\x80-\xbf]")


def build_roster(
    trial: Experiment,
    table: Table,
    columns: RosterColumns,
    options: ImportOptions,
    arms: ArmCheck,
    progress: Progress | None,
) -> tuple[Roster, Sequence[RosterRow]]:
    """Return the validated roster and the rows that it came from. Raise TableError, naming each invalid row."""
    design, codes = trial.design, ValueCodes.from_options(options)
    resolver = CodeResolver(codes, table, columns.baselines, design.baselines)
    rows = read_roster_rows(trial, table, columns, options.where, resolver, arms, progress)
    resolver.check_column_names(cell for row in rows for cell in row.baseline_cells)
    parsers = create_baseline_parsers(trial, table, columns, rows, resolver)
    unusual_ids = set() if design.id_pattern else _find_unusual_ids(rows, columns) | _find_preamble_ids(rows)
    roster, problems = Roster(design), []
    clusters = None if columns.members is None else _ClusterBuilder(trial)
    first_numbers: dict[str, int] = {}
    for row in rows:
        try:
            _check_id(trial, row, unusual_ids, codes)
            values = _parse_baselines(trial, row, parsers) if parsers else None
            if clusters:
                clusters.add_member(row, values)
            else:
                roster.add(row.subject, row.stratum, values)
        except DuplicateSubject as error:
            first_numbers = first_numbers or {other.key: other.number for other in rows[::-1] if other.subject}
            advice = _describe_member_options() if design.clustered and row.member is None else ""
            problems.append(Problem((first_numbers[row.key], row.number), row.subject, Message(error, advice)))
        except InvalidInput as error:
            problems.append(Problem((row.number, *row.merged_numbers), row.subject, error.message))
    if problems:
        raise TableError("Nobody was allocated. Fix these in the roster:\n", format_lines(problems))
    if clusters:
        clusters.add_to_roster(roster)
    roster.close()
    _check_baselines_present(trial, roster, table, columns, codes)
    return roster, rows


def _describe_member_options() -> Message:
    return Message(
        " If each row is a member, name their column with ",
        suggest_options(member=...),
        " or, if they have no ids, use ",
        suggest_options(member=[NO_MEMBER_COLUMN]),
        ".",
    )


class _ClusterBuilder:
    """Groups members' rows by cluster."""

    def __init__(self, trial: Experiment) -> None:
        self._trial, self._design = trial, trial.design
        self._schema = baselines.BaselineSchema(self._design.covariates)
        self._first_rows: dict[str, RosterRow] = {}
        # By cluster key, and then by member key or, for a member with no id, by row number.
        self._members: dict[str, dict[str | int, tuple[str | None, dict[str, baselines.Value]]]] = {}

    def add_member(self, row: RosterRow, raw_values: object) -> None:
        """Add the row to its cluster. Raise if it is a duplicate, or its stratum differs from the cluster's."""
        cluster_key = match_key(clean_name(row.subject))
        member = None if row.member is None else clean_name(row.member, "member")
        check_id_matches(self._design.id_pattern, row.subject)
        stratum = self._design.check_stratum(row.stratum)
        first = self._first_rows.setdefault(cluster_key, row._replace(stratum=stratum))
        if stratum != first.stratum:
            raise InvalidInput(
                f"{quote_text(first.subject)} is in the stratum {quote_text(first.stratum)} in row {first.number}, and "
                "a cluster has only one. Fix the stratum or, if these are two clusters, add the stratum's column to ",
                suggest_options(id=...),
                ".",
            )
        members = self._members.setdefault(cluster_key, {})
        member_key = match_key(member) if member else row.number
        if member_key in members:
            raise DuplicateSubject(
                f"The roster lists {quote_text(member)} twice in {quote_text(first.subject)}. Remove one."
            )
        members[member_key] = member, self._schema.parse_values(raw_values, is_member=member is not None)

    def add_to_roster(self, roster: Roster) -> None:
        """Add each cluster to `roster`. Members with ids keep their own values of the baselines that vary."""
        member_level_names = self._find_member_level_names()
        for cluster_key, first in self._first_rows.items():
            members = self._members[cluster_key]
            summary = baselines.aggregate_members(self._schema.names, [values for _, values in members.values()])
            if first.member is None:
                # An allocated cluster keeps the baseline of its first members, who cannot be identified without ids.
                roster.add(first.subject, first.stratum, None if find_subject(self._trial, first.subject) else summary)
                continue
            own_values = {
                member: {name: value for name, value in values.items() if name in member_level_names}
                for member, values in members.values()
            }
            shared_values = {name: value for name, value in summary.items() if name not in member_level_names}
            roster.add(first.subject, first.stratum, shared_values, own_values)

    def _find_member_level_names(self) -> set[str]:
        """Return the baselines that are declared per member, or that differ between two members of any cluster."""
        names = set(self._schema.per_member_names)
        for members in self._members.values():
            first, *others = (values for _, values in members.values())
            names.update(
                name for values in others for name in self._schema.names if values.get(name) != first.get(name)
            )
        return names


def create_baseline_parsers(
    trial: Experiment, table: Table, columns: RosterColumns, rows: RecordList[RosterRow], resolver: CodeResolver
) -> dict[str, BaselineParser]:
    """Return a parser for each baseline that has a column."""
    stored_values, has_member_rows = query_trial(trial, TrialReader.sample_baselines), columns.members is not None
    covariates, parsers = {covariate.name: covariate for covariate in trial.design.covariates}, {}
    for offset, (name, index) in enumerate(columns.baselines.items()):
        cells, codes = list(map(itemgetter(offset), rows.get_column("baseline_cells"))), resolver.get_codes(index)
        parsers[name] = BaselineParser(
            covariates[name], table, index, cells, codes, stored_values[name], has_member_rows
        )
    return parsers


def _parse_baselines(
    trial: Experiment, row: RosterRow, parsers: Mapping[str, BaselineParser]
) -> dict[str, baselines.Value | None]:
    """Return the row's baselines by name. Raise for an invalid cell, or for a new subject's unusual value."""
    values = {}
    for (name, parser), cell in zip(parsers.items(), row.baseline_cells, strict=True):
        if cell in parser.usual_values:
            values[name] = parser.usual_values[cell]
            continue
        values[name] = value = parser.parse_cell(cell)
        if not (message := parser.describe_unusual_value(value)):
            parser.usual_values[cell] = value
        elif not find_subject(trial, row.subject):
            raise InvalidInput(message)
    return values


def _check_baselines_present(
    trial: Experiment, roster: Roster, table: Table, columns: RosterColumns, codes: ValueCodes
) -> None:
    """Raise if a baseline is blank for the whole roster, or for all of its new subjects."""
    names, new_ids = trial.design.baselines, None
    min_count = min(MIN_NEW_SUBJECTS_TO_CHECK, len(roster.candidates))
    blank_ids_by_name: dict[str, set[str]] = {name: set() for name in columns.baselines}
    for candidate in roster.candidates if blank_ids_by_name else ():
        for name in blank_ids_by_name.keys() - baselines.unpack_baseline(names, candidate.baseline):
            blank_ids_by_name[name].add(candidate.subject)
    for name, index in columns.baselines.items():
        blank_ids = blank_ids_by_name[name]
        if len(blank_ids) < min_count or codes.is_accepted(name, table.columns[index]):
            continue
        if new_ids is None:
            new_keys = query_trial(trial, lambda reader: reader.list_new_keys(list(roster.by_key)))
            new_ids = [roster.by_key[key].subject for key in new_keys]
        has_enough_subjects = len(new_ids) >= min_count or len(blank_ids) == len(roster.candidates)
        if new_ids and has_enough_subjects and blank_ids.issuperset(new_ids):
            raise TableError(
                f"Nobody was allocated. The baseline {name} is blank or missing in {table.format_headings([index])} "
                f"for every new subject ({len(new_ids):,}). Check the column, and any rows left out by ",
                suggest_options(where=...),
                ". To allocate without it, confirm with ",
                suggest_options(accept=[name]),
                ".",
            )


def _check_id(trial: Experiment, row: RosterRow, unusual_ids: set[str], codes: ValueCodes) -> None:
    """Raise if the row's id is invalid, or if it is unusual and neither accepted nor already allocated."""
    subject = row.subject
    if row.error_message:
        raise InvalidInput(row.error_message)
    if subject and not subject[-1].isalnum() and not simplify_name(subject):
        raise InvalidInput(
            f"{quote_text(subject)} has no letter or digit, so it is not a valid id. Fill it in, or remove the row."
        )
    if "+" in subject and any(map(is_rounded_id, subject.split(SEPARATOR))):
        raise InvalidInput(
            f"A spreadsheet has rounded the id {quote_text(subject)}. Format the column as text, and retype it."
        )
    if subject in unusual_ids:
        cause = "is unlike the other ids, so its row may be a title, a label or a test. Remove the row"
    elif not subject.isascii() and _MOJIBAKE.search(subject):
        cause = "looks garbled, probably by a wrong text encoding. Save the file as UTF-8"
    else:
        return
    if not codes.is_accepted(subject) and not find_subject(trial, subject):
        raise InvalidInput(
            f"{quote_text(subject)} {cause}, or confirm that it is a subject with ",
            suggest_options(accept=[subject]),
            ".",
        )


def _find_preamble_ids(rows: Sequence[RosterRow]) -> set[str]:
    """Return the ids without digits above a roster's only gap, if it is near the top. They may be a preamble."""
    gaps = [index for index, (above, below) in enumerate(pairwise(rows), 1) if below.number > above.number + 1]
    if len(gaps) != 1 or gaps[0] > min(MAX_TITLE_ROWS, MAX_UNUSUAL_ID_SHARE * len(rows)):
        return set()
    return {row.subject for row in rows[: gaps[0]] if not has_digit(row.subject)}


def _find_unusual_ids(rows: Sequence[RosterRow], columns: RosterColumns) -> set[str]:
    """Return the ids of an unusual form. Joined ids are compared by their last part, since area names vary."""
    ids = [row.subject for row in rows]
    if columns.members is not None:
        ids = list(dict.fromkeys(ids))
    if len(columns.ids) == 1:
        return _find_minority_forms(ids)
    last_parts = [subject.rpartition(SEPARATOR)[2] for subject in ids]
    unusual_parts = _find_minority_forms(last_parts)
    return {subject for subject, part in zip(ids, last_parts, strict=True) if part in unusual_parts}


def _find_minority_forms(ids: Sequence[str]) -> set[str]:
    """Return the few ids that are words among numbered ids, phrases among codes, or test entries."""
    max_count = MAX_UNUSUAL_ID_SHARE * len(ids)
    phrases = {text for text in ids if " " in text and has_digit(text)}
    tests = {text for text in ids if _TEST_ID.fullmatch(text)}
    words = {text for text in ids if text and not has_digit(text)}
    if 0 < len(words) <= max_count:
        sample = filter(has_digit, ids[:_SHAPE_SAMPLE_SIZE])
        shapes = {re.sub(r"\d", "0", re.sub(r"[^\W\d]", "a", text)) for text in sample}
        lengths = set(map(len, shapes))
        # Random tokens, such as Qualtrics' response ids, occasionally have no digit.
        if len(shapes) > 2 * len(lengths):
            words = {
                text for text in words if len(text) not in lengths or " " in text or text.casefold() in BLANK_TEXTS
            }
    return {text for group in (tests, words, phrases) if len(group) <= max_count for text in group}
