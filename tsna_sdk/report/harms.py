"""CONSORT's table of harms: the subjects who had each adverse event, and the number of events, by arm."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.model.adverse_events import AdverseEvent
from tsna_sdk.model.display.table import Cell, Column, Row, Table
from tsna_sdk.model.events import ERASED_TEXT
from tsna_sdk.model.formatting import format_count
from tsna_sdk.model.ids import fold_case, get_member_key, match_key
from tsna_sdk.report.reasons import ReasonFilter

_ERASED_TERM, _WITHHELD_TERM = "Term erased by a withdrawal", "Term withheld, since it may name a subject"


class _Case(NamedTuple):
    """An adverse event that counts, with its subject's arm."""

    record: AdverseEvent
    arm: str


def build_harms_table(reader: TrialReader, details: bool = False) -> Table | None:
    """Return the table for each of `reader.arms`, or None if no adverse event was ever recorded.

    Without `details`, a term that has a subject's id is withheld.
    """
    records = reader.list_adverse_events()
    if not records:
        return None
    subjects = dict(reader.find_subjects(list({match_key(record.subject) for record in records})))
    current = [(record, subjects[match_key(record.subject)]) for record in records if not record.retracted]
    cases = [_Case(record, reader.get_arm(subject)) for record, subject in current if subject.state != "void"]
    sizes = _count_participants(reader, cases)
    noun = "Members" if reader.design.clustered else "Subjects"

    def build_row(label: str, row_cases: Sequence[_Case], group: str = "") -> Row:
        cells = (cell for arm, size in sizes.items() for cell in _build_cells(row_cases, arm, size))
        return Row((Cell(label, (label,)), *cells), group)

    rows = [
        build_row("Any adverse event", cases),
        build_row("Any serious adverse event", [case for case in cases if case.record.serious]),
    ]
    labels = _choose_labels(reader, (case.record.term for case in cases), details)
    for is_serious, group in ((True, "Serious"), (False, "Not serious")):
        cases_by_label = defaultdict(list)
        for case in cases:
            if case.record.serious == is_serious:
                cases_by_label[labels[fold_case(case.record.term)]].append(case)
        ordered_labels = sorted(cases_by_label, key=lambda label: (-len(cases_by_label[label]), fold_case(label)))
        rows += [build_row(label, cases_by_label[label], group) for label in ordered_labels]
    columns = [Column("Adverse event", ("term",), is_text=True)]
    for arm, size in sizes.items():
        columns.append(Column(f"{arm} (N = {size:,}): {noun.lower()}", (f"{arm}_{noun.lower()}", f"{arm}_n")))
        columns.append(Column(f"{arm}: events", (f"{arm}_events",)))
    notes = [f"{noun} are counted once in each row, as randomized, including those who withdrew. Terms are not coded."]
    if reader.is_blinded:
        notes.append("The arms are pooled until the report shows their comparison.")
    if retracted_count := len(records) - len(current):
        notes.append(f"Not counted: {format_count(retracted_count, 'event')} retracted as entered in error.")
    if void_count := len(current) - len(cases):
        notes.append(f"Not counted: {format_count(void_count, 'event')} of subjects whose allocation is void.")
    return Table("Harms", tuple(columns), tuple(rows), tuple(notes))


def _count_participants(reader: TrialReader, cases: Sequence[_Case]) -> dict[str, int]:
    """Count each arm's subjects that are not void or, in a clustered trial, their known members."""
    counts = dict.fromkeys(reader.arms, 0)
    subjects = (subject for subject in reader.iter_subjects() if subject.state != "void")
    if not reader.design.clustered:
        return counts | Counter(map(reader.get_arm, subjects))
    members_with_events = defaultdict(set)
    for record, _ in cases:
        members_with_events[record.subject].add(get_member_key(record.member))
    for subject, _, entries in reader.iter_records(subjects):
        member_keys = {get_member_key(member) for member in entries} | members_with_events[subject.subject]
        counts[reader.get_arm(subject)] += len(member_keys - {""})
    return counts


def _build_cells(cases: Sequence[_Case], arm: str, size: int) -> tuple[Cell, Cell]:
    """Return the cells for the participants of `arm` who have any of `cases`, and for their events."""
    records = [case.record for case in cases if case.arm == arm]
    participant_count = len({(record.subject, get_member_key(record.member)) for record in records})
    share_text = f" ({participant_count / size:.1%})" if 0 < participant_count <= size else ""
    participants = Cell(f"{participant_count:,}{share_text}", (participant_count, size))
    return participants, Cell(f"{len(records):,}", (len(records),))


def _choose_labels(reader: TrialReader, terms: Iterable[str], details: bool) -> dict[str, str]:
    """Return the label of each term by its case-folded form, which is its most common spelling."""
    reason_filter, labels = ReasonFilter(reader, details), {fold_case(ERASED_TEXT): _ERASED_TERM}
    for term, _ in Counter(terms).most_common():
        if fold_case(term) not in labels:
            # A number is usually a grade or part of a name, as in COVID-19, so only whole words are taken for ids.
            words = [word.strip(".,;:()") for word in term.split() if any(map(str.isalpha, word))]
            plain_text = " ".join(word for word in words if not any(map(str.isdigit, word)))
            names_subject = reader.contains_id(list(map(match_key, words))) or not reason_filter.can_quote(plain_text)
            labels[fold_case(term)] = _WITHHELD_TERM if names_subject and not details else term
    return labels
