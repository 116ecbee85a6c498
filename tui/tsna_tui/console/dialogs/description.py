"""The form that describes the study."""

from collections.abc import Iterable

from textual.containers import VerticalScroll
from textual.widget import Widget

from tsna_sdk import Description
from tsna_tui.actions.trial import describe_study
from tsna_tui.console.dialogs.factories import resolve_path
from tsna_tui.console.dialogs.forms import Form, Row
from tsna_tui.console.session import Session
from tsna_tui.console.widgets.controls import TextField, truncate_middle

_ARM_ROW_PREFIX = "arm:"
_LABELS = {"intervention_start": "Treatment from", "intervention_end": "Treatment to"}


class DescriptionForm(Form[str]):
    """Saves only the edited fields, so that text from a file keeps its line breaks."""

    def __init__(self, session: Session, description: Description) -> None:
        rows = {}
        for name, value in description:
            help_text = Description.model_fields[name].description or ""
            if name == "interventions":
                for arm in session.design.arms:
                    rows[_ARM_ROW_PREFIX + arm] = _create_row(
                        f"{truncate_middle(arm, 10)} gets", value.get(arm), "What this arm gets."
                    )
            elif name == "investigators":
                rows[name] = _create_row(
                    "Investigators", "; ".join(value), "Separated by semicolons, the principal one first."
                )
            else:
                rows[name] = _create_row(_LABELS.get(name, name.replace("_", " ").capitalize()), value, help_text)
        rows["file"] = _create_row("From a file", None, "A TOML file of these fields. What is typed overrides it.")
        rows["reason"] = _create_row("Reason", None, "The reason for the change, for the log.")
        super().__init__("Describe the study", rows, "Save", "For the protocol and the report. Each change is logged.")
        self._session, self._initial_values = session, {name: row.value for name, row in rows.items()}

    def compose_body(self) -> Iterable[Widget]:
        return [VerticalScroll(*self.rows.values(), id="choices", can_focus=False)]

    async def accept(self) -> None:
        """Save the edited fields, over those of any TOML file."""
        edited_values = {name: row.value for name, row in self.rows.items() if row.value != self._initial_values[name]}
        file, reason = edited_values.pop("file", None), edited_values.pop("reason", None)
        interventions = {
            name.removeprefix(_ARM_ROW_PREFIX): edited_values.pop(name)
            for name in list(edited_values)
            if name.startswith(_ARM_ROW_PREFIX)
        }
        if "investigators" in edited_values:
            edited_values["investigators"] = edited_values["investigators"].split(";")

        source = resolve_path(self._session.trial, file) if file else None
        result = await self._session.write(
            lambda trial: describe_study(trial, edited_values, interventions, source, reason)
        )
        self.dismiss(result.message)


def _create_row(label: str, value: object, help_text: str) -> Row:
    return Row(label, TextField(" ".join(str(value or "").split()), placeholder=help_text, select_on_focus=False))
