"""What a blinded trial refuses, and the command that ends its blinding."""

from dataclasses import dataclass

from tsna_sdk.domain import stages
from tsna_sdk.domain.commands import Command, CommandContext, Context, Decision, check_not_blank, decide
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import State
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import TrialBlinded, WrongStage
from tsna_sdk.model.remedies import suggest_call
lazy from tsna_sdk.model.blinding import BlindingEnded


def is_blinded(design: Design, state: State) -> bool:
    """Return whether this is a home file that hides its arms. The trial's site files are sealed, and have none."""
    return design.blinded and not (state.blinding_ended or state.local_site)


def build_blinded_error() -> TrialBlinded:
    return TrialBlinded(
        "The trial is blinded, so it shows nothing by arm. Once its data are final, unblind it with ",
        suggest_call("reveal_all", reason=...),
        ".",
    )


def check_arms_visible(design: Design, state: State) -> None:
    """Raise HomeOnly in a site's file, and TrialBlinded in a blinded home file."""
    stages.check_at_home(state)
    if is_blinded(design, state):
        raise build_blinded_error()


def check_may_allocate(design: Design, state: State) -> None:
    """Raise TrialBlinded in a blinded home file, where a new subject would have an arm but no kit."""
    if is_blinded(design, state):
        raise TrialBlinded(
            "A blinded trial enrolls only in site files, which give out numbered kits, even if it has one clinic. "
            "Issue one with ",
            suggest_call("issue_site"),
            ", and allocate there.",
        )


@dataclass(frozen=True)
class EndBlinding(Command):
    reason: str


@decide.register(EndBlinding)
def _decide_end(command: EndBlinding, context: CommandContext) -> Decision:
    if context.state.blinding_ended:
        return Decision()
    return Decision([BlindingEnded(**context.create_metadata(), reason=command.reason)])


def validate_end(event: BlindingEnded, context: Context, aggregate: object) -> None:
    """Check that the design is blinded. A merge can repeat the event, since each copy can have its own."""
    if not context.design.blinded:
        raise WrongStage("The design has blinded=False, so home already shows every arm.")
    check_not_blank(event.reason)


def apply_end(setup: Setup, state: State, event: BlindingEnded, aggregate: object) -> None:
    state.blinding_ended = True
