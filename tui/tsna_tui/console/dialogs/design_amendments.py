"""The dialogs that amend the design, and import baselines after the allocation."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from tsna_sdk import Design, Intake, InvalidInput, Outcome, Status
from tsna_tui.actions import ActionResult
from tsna_tui.actions import variables as variable_actions
from tsna_tui.console.dialogs.factories import create_reason_row
from tsna_tui.console.dialogs.forms import Form, Row
from tsna_tui.console.dialogs.import_rows import create_import_rows
from tsna_tui.console.dialogs.tables import ImportForm
from tsna_tui.console.dialogs.variables import CovariateEntry, CovariateForm, OutcomeForm
from tsna_tui.console.session import Session
from tsna_tui.console.widgets.controls import Choice, TextField

_NEW_OUTCOME = "add an outcome"


class AmendDesignForm(Form[str]):
    """Asks what to change and why, and then opens the form for that outcome or covariate."""

    def __init__(self, session: Session, status: Status) -> None:
        design = session.design
        self._session = session
        # By choice, what its form starts from. A rejected declaration stays here, so that it need not be typed again.
        self._drafts: dict[str, Outcome | CovariateEntry | None] = {
            _NEW_OUTCOME: None,
            "add a covariate": None,
            **{f"change the outcome {outcome.name}": outcome for outcome in design.outcomes},
            **{
                f"change the covariate {covariate.name}": CovariateEntry(covariate, covariate.name in design.subgroups)
                for covariate in design.covariates
            },
        }
        rows = {
            "choice": Row("Amendment", Choice({choice: choice for choice in self._drafts})),
            **create_reason_row("a second survey"),
        }
        intro = "No allocation changes. The report says whether this came before any view of the results."
        super().__init__("Amend the design", rows, "Next", intro)

    async def accept(self) -> None:
        choice, reason = self.rows["choice"].value, self.rows["reason"].value
        if not reason:
            raise InvalidInput("Reason must not be blank. Write a few words for the log.")
        draft = self._drafts[choice]
        form: Form[Any]
        if isinstance(draft, CovariateEntry) or (draft is None and choice != _NEW_OUTCOME):
            form = CovariateForm(draft)
        else:
            form = OutcomeForm(draft)
        if (declared := await self.app.push_screen_wait(form)) is None:
            return
        self._drafts[choice] = declared
        action = partial(variable_actions.amend_design, changes=_build_changes(declared), reason=reason)
        self.dismiss((await self._session.write(action)).message)


def _build_changes(declared: Outcome | CovariateEntry) -> dict[str, Any]:
    """Return the arguments of `amend_design`. A mapping sets every field, so a cleared field is cleared."""
    if isinstance(declared, Outcome):
        return {"add_outcomes": asdict(declared)}
    covariate, is_subgroup = declared
    return {"add_baselines": asdict(covariate), "add_subgroups": [covariate.name] if is_subgroup else []}


class BaselineImportForm(ImportForm):
    """Imports baselines of subjects that are already allocated."""

    def create_fields(self, design: Design) -> tuple[list[str], dict[str, Row]]:
        rows = create_import_rows("baseline", *(["member"] if design.clustered else []))
        rows["reason"] = Row("Reason", TextField(placeholder="why they arrive late"), is_optional=True)
        return ["id"], rows

    def get_import_action(self) -> Callable[..., ActionResult[Intake]]:
        return partial(variable_actions.import_baselines, reason=self.rows["reason"].value)
