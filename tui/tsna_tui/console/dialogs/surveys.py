"""The dialogs for linking a survey server's form and for running a sync."""

from collections.abc import Callable
from typing import Any

import tsna_sdk
from tsna_sdk import Experiment, InvalidInput, Message, Status
from tsna_sdk.model.formatting import format_lines
from tsna_sdk.model.visits import has_due_days
from tsna_tui.actions import ActionResult
from tsna_tui.actions.imports import link_form
from tsna_tui.console.dialogs.factories import create_action_dialog
from tsna_tui.console.dialogs.forms import ActionDialog, Form, Row
from tsna_tui.console.dialogs.import_rows import COMMON_OPTION_NAMES, create_import_rows, split_import_values
from tsna_tui.console.remedies import FIELD_LABELS
from tsna_tui.console.session import Session
from tsna_tui.console.widgets.controls import Choice, TextField, create_button, create_yes_no_choice
from tsna_tui.console.widgets.keys import bind_key
from tsna_tui.parsing import split_on_semicolons


def create_link_dialog(session: Session, status: Status) -> ActionDialog:
    """Create the dialog that stores a link, with only the rows that apply to the trial's design."""
    design = session.design

    def store_link(
        trial: Experiment, url: str, roster: bool, name: str | None, columns: str, renamed: str, **field_values: Any
    ) -> ActionResult[Any]:
        import_values = split_import_values({**field_values, "baseline" if roster else "outcome": columns})
        link, message = link_form(
            trial, url, import_values, name=name, roster=roster, renamed=split_on_semicolons(renamed)
        )
        return ActionResult(link, f"{message} Sync it next.")

    rows = {
        "url": Row("URL", TextField(placeholder="https://HOST/projects/1/forms/endline")),
        "roster": Row("Contains", Choice({"outcomes": False, "a roster to allocate": True})),
        "name": Row("Name", TextField(placeholder="the form's id"), is_optional=True),
        **create_import_rows("id"),
        "columns": Row("Other columns", TextField(placeholder="outcomes or baselines, as name=column; ...")),
        **create_import_rows(*COMMON_OPTION_NAMES),
        "renamed": Row(FIELD_LABELS["renamed"], TextField(placeholder="old=new; ...")),
    }
    if design.strata:
        rows |= create_import_rows("stratum")
    if has_due_days(design.outcomes):
        rows |= create_import_rows("date")
    if design.clustered:
        rows |= create_import_rows("member")
    if any(outcome.model.is_censorable for outcome in design.outcomes):
        rows |= create_import_rows("event", "yes", "no")
    elif any(outcome.model.parses_yes_no for outcome in design.outcomes):
        rows |= create_import_rows("yes", "no")
    description = "A form on ODK Central or KoboToolbox, or a REDCap server's API."
    return create_action_dialog(session, "Link a form", description, rows, store_link)


class SyncForm(Form[str]):
    """Runs or previews a sync. The login fields appear when a server requires a login, with a message naming it."""

    BINDINGS = [bind_key("f2", "preview")]

    def __init__(self, session: Session, status: Status) -> None:
        rows = {
            "correct": Row(FIELD_LABELS["correct"], TextField(placeholder="why edited values replace stored ones")),
            "skip_problems": Row(FIELD_LABELS["skip_problems"], create_yes_no_choice()),
            "push": Row("Push to list", TextField(placeholder="none"), "Every device can read its arms"),
            "sign_in_again": Row("Sign in again", create_yes_no_choice()),
        }
        self._secret_field = TextField(password=True)
        self._login_rows = {
            "user": Row("Email address", TextField()),
            "secret": Row("Password", self._secret_field, "Or the API token"),
            "remember": Row("Remember", create_yes_no_choice(), "In this computer's keyring"),
        }
        for row in self._login_rows.values():
            row.display = False
        super().__init__("Sync", rows | self._login_rows, "Sync", "A linked form that has a problem is not imported.")
        self._session = session
        self._login_host = ""

    def compose_buttons(self) -> list[Any]:
        return [create_button("Preview (F2)", "screen.preview")]

    def action_preview(self) -> None:
        async def show_preview() -> None:
            result = await self._run_sync(dry_run=True)
            self.message.set_text(Message(result, "\n", format_lines(result.problems)), problem=not result)

        self.run_exclusively(show_preview)

    async def accept(self) -> None:
        result = await self._run_sync(dry_run=False)
        if not result:
            raise InvalidInput(result, "\n", format_lines(result.problems))
        self.dismiss(str(result))

    async def _run_sync(self, dry_run: bool) -> tsna_sdk.sync.Synced:
        """Sync with the form's values. If a host has no login, show the login fields and raise."""
        values = {name: row.value for name, row in self.rows.items()}
        values["secret"] = self._secret_field.value
        login = tsna_sdk.sync.Login(self._login_host, **{name: values.pop(name) for name in self._login_rows})
        values |= {name: values[name] or None for name in ("correct", "push")}
        login_requests: list[tuple[str, bool]] = []

        def request_login(host: str, requires_user: bool) -> None:
            login_requests.append((host, requires_user))
            raise InvalidInput(f"This trial is linked to {host}. Sign in only if that is your server.")

        try:
            return await self._session.write(
                lambda trial: tsna_sdk.sync.run(trial, dry_run=dry_run, login=login, ask=request_login, **values)
            )
        finally:
            if login_requests:
                self._show_login(*login_requests[0])

    def _show_login(self, host: str, requires_user: bool) -> None:
        """Show the login fields for `host`, and clear any secret that was entered for another host."""
        self._login_host = host
        self._secret_field.value = ""
        for name, row in self._login_rows.items():
            row.display = requires_user or name != "user"
        self.set_focus(self.rows["user" if requires_user else "secret"].field)


SYNC_DIALOGS: dict[str, Callable[[Session, Status], Form[str]]] = {"link": create_link_dialog, "sync": SyncForm}
