"""Excluding and readmitting ids that have no subject, and the errors for such ids."""

from dataclasses import dataclass

from tsna_sdk.domain.commands import Command, CommandContext, Context, Decision, check_not_blank, decide, is_replicated
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import State
from tsna_sdk.domain.subject_aggregate import EXCLUDED, READMITTED, SHARED, Change
from tsna_sdk.model.amendments import Screening, SubjectExcluded, SubjectReadmitted
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import DuplicateSubject, SubjectOut, UnknownSubject
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.id_pattern import check_id_matches
from tsna_sdk.model.ids import clean_name, match_key
from tsna_sdk.model.remedies import suggest_call


@dataclass(frozen=True)
class ExcludeSubject(Command):
    subject_id: str
    reason: str


@dataclass(frozen=True)
class ReadmitSubject(Command):
    subject_id: str
    reason: str


@decide.register(ExcludeSubject)
def _decide_exclusion(command: ExcludeSubject, context: CommandContext) -> Decision:
    mark = context.get_mark(command.subject_id)
    if mark == EXCLUDED:
        return Decision()
    check_unmarked(command.subject_id, mark)
    return Decision([SubjectExcluded(**context.create_metadata(), subject=command.subject_id, reason=command.reason)])


@decide.register(ReadmitSubject)
def _decide_readmission(command: ReadmitSubject, context: CommandContext) -> Decision:
    return Decision([SubjectReadmitted(**context.create_metadata(), subject=command.subject_id, reason=command.reason)])


def validate_exclusion(event: SubjectExcluded, context: Context, aggregate: object) -> None:
    """Check that the id is well formed, and is neither allocated nor excluded."""
    if context.find_subject(event.subject):
        raise DuplicateSubject(
            f"{quote_text(event.subject)} has been allocated, so it cannot be excluded. If it was never treated, use ",
            suggest_call("void", reason=...),
            ", and otherwise ",
            suggest_call("withdraw", reason=...),
            ".",
        )
    mark = context.get_mark(event.subject)
    # Another file may not have known that two sites gave out the id.
    if mark != SHARED or not is_replicated(event, context):
        check_unmarked(event.subject, mark)
    check_id_format(context.design, event.subject)
    check_not_blank(event.reason)


def validate_readmission(event: SubjectReadmitted, context: Context, aggregate: object) -> None:
    if context.get_mark(event.subject) != EXCLUDED:
        raise UnknownSubject(f"{quote_text(event.subject)} is not among those excluded at screening. Check the id.")
    check_not_blank(event.reason)


def apply_screening(setup: Setup, state: State, event: Screening, aggregate: object) -> Change:
    is_exclusion = isinstance(event, SubjectExcluded)
    state.excluded_count += 1 if is_exclusion else -1
    return Change(other_id=(match_key(event.subject), EXCLUDED if is_exclusion else READMITTED))


def check_id_format(design: Design, subject_id: str) -> None:
    """Raise InvalidInput unless `subject_id` is a valid name that matches the design's `id_pattern`."""
    check_id_matches(design.id_pattern, clean_name(subject_id))


def check_unmarked(subject_id: str, mark: int | None, site: str | None = None) -> None:
    """Raise if `mark` says that `subject_id` is excluded or shared."""
    if mark == EXCLUDED:
        raise SubjectOut(
            f"{quote_text(subject_id)} was excluded at screening. If that was a mistake, undo it with ",
            suggest_call("readmit", reason=...),
            ".",
        )
    if mark == SHARED:
        raise build_shared_id_error(subject_id, site)


def build_shared_id_error(subject_id: str, site: str | None = None) -> UnknownSubject:
    """Return the error for an id that two sites gave out. It suggests the subject of `site`, if that is given."""
    suffixed_id = quote_text(f"{subject_id}@{site or 'SITE'}")
    return UnknownSubject(
        f"{quote_text(subject_id)} was given to two subjects at different sites, so neither can have it again. Use the "
        f"id with the site's name after it, as in {suffixed_id}, or the one that it was amended to."
    )
