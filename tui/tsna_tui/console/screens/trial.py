"""The screen of an open trial: its tabs, its next-step line, and the actions that all tabs share."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult, SystemCommand
from textual.containers import Container
from textual.screen import Screen

import tsna_sdk
from tsna_sdk import Experiment, Status, TsnaError, printable
from tsna_sdk.model.formatting import format_count
from tsna_tui.console.catalog import ACTIONS, get_unavailable_reason
from tsna_tui.console.page import Page
from tsna_tui.console.session import RETRY_SECONDS, Session
from tsna_tui.console.tabs.dashboard import Dashboard
from tsna_tui.console.tabs.pane import Pane
from tsna_tui.console.widgets.controls import ChartPanel, PlainText
from tsna_tui.console.widgets.key_bar import KeyBar
from tsna_tui.console.widgets.keys import bind_key
from tsna_tui.messages import BACKUP_ADVICE, describe_next_step
lazy from tsna_tui.console.dialogs import registry
lazy from tsna_tui.console.dialogs.description import DescriptionForm
lazy from tsna_tui.console.dialogs.files import create_verify_dialog
lazy from tsna_tui.console.dialogs.forms import UnsavedEntriesDialog
lazy from tsna_tui.console.dialogs.picker import FilePicker
lazy from tsna_tui.console.dialogs.sites import create_issue_site_dialog, create_write_off_dialog
lazy from tsna_tui.console.dialogs.trial import create_interim_dialog, create_note_dialog, create_undo_dialog
lazy from tsna_tui.console.tabs.allocate import AllocatePane
lazy from tsna_tui.console.tabs.files import FilesPane
lazy from tsna_tui.console.tabs.log import LogPane
lazy from tsna_tui.console.tabs.record import RecordPane
lazy from tsna_tui.console.tabs.result import ResultPane
lazy from tsna_tui.console.tabs.sites import SitesPane
lazy from tsna_tui.console.tabs.subjects import SubjectsPane
lazy from tsna_tui.console.undo import find_last_entry

# The lambdas defer each tab's import until it is opened.
TABS: dict[str, Callable[[], type[Pane]]] = {
    "dashboard": lambda: Dashboard,
    "allocate": lambda: AllocatePane,
    "record": lambda: RecordPane,
    "subjects": lambda: SubjectsPane,
    "log": lambda: LogPane,
    "result": lambda: ResultPane,
    "files": lambda: FilesPane,
    "sites": lambda: SitesPane,
}
_KEY_HINTS_BY_STAGE = {
    "pilot": "Press a for one, or 7 for a roster.",
    "waiting": "Press r to record, or 7 to import.",
    "adaptive": "Press a for one, or 7 for a roster.",
    "follow_up": "Press r, 7 to import, or F to finish.",
    "finished": "Press 6 for the result, or 7 for the report.",
}


class TrialScreen(Page):
    AUTO_FOCUS = ""
    BINDINGS = [
        bind_key("a", "show('allocate')", "Allocate"),
        bind_key("r", "show('record')", "Record"),
        *(bind_key(str(number), f"show({name!r})") for number, name in enumerate(TABS, 1)),
        bind_key("slash", "search"),
        bind_key("i", "execute('interim')"),
        bind_key("c", "execute('close_pilot')"),
        bind_key("x", "execute('extend_pilot')"),
        bind_key("F", "execute('finish')"),
        bind_key("n", "execute('note')"),
        bind_key("h", "execute('adverse_events')"),
        bind_key("d", "execute('due_visits')"),
        bind_key("u", "execute('undo')", "Undo"),
        bind_key("ctrl+z", "execute('undo')"),
        bind_key("b", "execute('set_budget')"),
        bind_key("ctrl+o", "execute('open_output')"),
        bind_key("o", "other_trials"),
        bind_key("escape", "back", "Back"),
        bind_key("q", "app.quit", "Quit"),
    ]

    def __init__(self, trial: Experiment) -> None:
        super().__init__()
        self.session = Session(trial)
        self.status: Status | None = None
        self.panes: dict[str, Pane] = {"dashboard": Dashboard(self.session)}
        self.current_tab = "dashboard"
        self._shown_state: object = None
        self._drawn_tabs: list[str] = []
        self._drawn_stage = ""
        self._tab_bar = ChartPanel("", self._draw_tab_bar, id="tabs")
        self._next_step = PlainText(id="next")
        self._body = Container(self.panes["dashboard"], id="body")

    @property
    def has_pilot(self) -> bool:
        return self.session.design.adapts

    def format_title(self) -> Text:
        """Format the title bar: the file's role and name, the design and the operator."""
        design = self.session.design
        subtitle = f"  {design.title} · {design.primary.name} · operator: {self.session.trial.operator}"
        kind = "BACKUP" if self.session.is_backup else self.session.site and f"SITE {self.session.site}"
        role = Text.assemble((f" {kind} ", "bold reverse"), " ") if kind else ""
        return Text.assemble(role, (printable(self.session.trial.path.name), "bold"), subtitle)

    def compose(self) -> ComposeResult:
        title = PlainText(id="title")
        title.set_text(self.format_title())
        yield title
        yield self._tab_bar
        yield self._body
        yield self.notice
        yield self._next_step
        yield KeyBar(self._is_key_shown)

    def _list_tabs(self) -> list[str]:
        return [name for name in TABS if name != "sites" or (self.status and self.status.sites)]

    def _draw_tab_bar(self, width: int, height: int) -> Text:
        self._drawn_tabs = self._list_tabs()
        tabs = (
            Text(
                f" {number} {name.title()} ",
                Style.parse("bold reverse" if name == self.current_tab else "none")
                + Style(meta={"@click": f"screen.show({name!r})"}),
            )
            for number, name in enumerate(self._drawn_tabs, 1)
        )
        bar = Text(no_wrap=True, overflow="crop").join(tabs)
        return bar[1:] if bar.cell_len > width else bar

    def _is_key_shown(self, action: str) -> bool:
        """Hide the key of Allocate once enrollment is over. It still works, to look up an arm."""
        return action != "show('allocate')" or not self.status or self.status.stage not in ("follow_up", "finished")

    async def set_operator(self, name: str) -> None:
        """Log `name` with each entry that is typed from now on."""
        await self.session.wait_for_writes()
        self.session.set_operator(name)
        self.query_one("#title", PlainText).set_text(self.format_title())

    async def on_mount(self) -> None:
        self.run_worker(self.session.run_jobs())
        # Loading the status before the first frame saves a redraw. `_watch_status` reports any error.
        with suppress(TsnaError):
            self.status = await self.session.read_status()
            self.update_display()
        self.call_after_refresh(self.run_worker, self._watch_status)

    async def on_unmount(self) -> None:
        await asyncio.to_thread(self.close)

    def close(self) -> None:
        self.session.close()

    async def _watch_status(self) -> None:
        """Redraw whenever any process writes to the trial. Show a read error, and retry until it clears."""
        self.session.watch()
        has_read_error = False
        while True:
            self.session.change_event.clear()
            try:
                status = await self.session.read_status()
            except TsnaError as error:
                has_read_error = True
                self._next_step.set_text(error, problem=True)
            else:
                self.status = status
                if has_read_error or self._get_state() != self._shown_state:
                    has_read_error = False
                    self.update_display()
            with suppress(TimeoutError):
                await asyncio.wait_for(self.session.change_event.wait(), RETRY_SECONDS if has_read_error else None)

    def _get_state(self) -> object:
        """Return whatever `update_display` depends on."""
        return self.status, len(self.session.held_entries), bool(self.session.restore_warning)

    def update_display(self) -> None:
        """Update the next-step line and the current tab from `status`."""
        if self.status and self.app.is_running:
            warning, self._shown_state = self._get_unsaved_warning(), self._get_state()
            if self._list_tabs() != self._drawn_tabs:
                self._tab_bar.refresh()
            if self.status.stage != self._drawn_stage:
                self._drawn_stage = self.status.stage
                self.refresh_bindings()
            self._next_step.set_text(
                Text.assemble(("Next: ", "bold"), warning or self.format_next_step(self.status)), problem=bool(warning)
            )
            if self.current_tab in self.panes:
                self.panes[self.current_tab].show(self.status)

    def _get_unsaved_warning(self) -> str:
        """Return a warning that names the hidden tabs with unsaved entries, or "" if there are none."""
        tab_names = [kind.title() for kind in self.session.held_entries.list_kinds() if kind != self.current_tab]
        return (
            f"Entries under {' and '.join(tab_names)} are NOT SAVED. Go there to save or discard them."
            if tab_names
            else ""
        )

    def describe_held_entries(self) -> str:
        """Return a reminder for the user who leaves entries held, or "" if there are none."""
        held_entries = self.session.held_entries
        if count := len(held_entries) - held_entries.unstored_count:
            return f"Entries that are NOT SAVED in the trial: {count:,}. The console will show them again."
        return ""

    def format_next_step(self, status: Status) -> str:
        """Describe the next step, with its keys."""
        if self.session.is_backup:
            return BACKUP_ADVICE
        if self.current_tab in ("allocate", "record"):
            return f"{describe_next_step(status)} Press Esc to go back."
        if status.unacknowledged_adverse_events and not status.site:
            return (
                f"Acknowledge {format_count(status.unacknowledged_adverse_events, 'SERIOUS adverse event')}. Press h."
            )
        if status.site:
            return (
                f"{describe_next_step(status)} Press a to allocate, or r to record."
                if status.site.slots
                else f"{describe_next_step(status)} Press r to record."
            )
        if status.monitoring and status.monitoring.is_due:
            return f"{describe_next_step(status)} Press ctrl+p, and type planned."
        if status.blinded and status.stage == "finished":
            return f"{describe_next_step(status)} Press ctrl+p for End the blinding."
        if status.blinded and not status.sites:
            return f"{describe_next_step(status)} Press 7, then S."
        if status.recommendation and self.current_tab == "result":
            return f"{describe_next_step(status)} Press 7 to write the report."
        if status.shared_ids:
            return f"{describe_next_step(status)} Press 4, then e."
        if status.sites and status.stage != "finished":
            return f"{describe_next_step(status)} Press 8 for Sites."
        return f"{describe_next_step(status)} {_KEY_HINTS_BY_STAGE[status.stage]}"

    async def action_show(self, name: str) -> None:
        """Switch to the tab `name`, which is created on first use."""
        if name not in self._list_tabs():
            self.show_notice("There are no sites. A trial's home issues their files, under 7 Files.")
            return
        if name not in self.panes:
            pane = TABS[name]()(self.session)
            await self._body.mount(pane)
            self.panes[name] = pane
        self.current_tab = name
        for pane_name, pane in self.panes.items():
            pane.display = pane_name == name
        self._tab_bar.refresh()
        self.set_focus(self.panes[name].get_initial_focus())
        self.update_display()

    async def action_run_in_tab(self, action: str) -> None:
        await self.panes[self.current_tab].run_action(action)

    async def action_search(self) -> None:
        await self.action_show("subjects")
        self.set_focus(self.query_one("#search"))

    async def action_back(self) -> None:
        """Cancel the tab's partial input, or else return to the dashboard."""
        if self.panes[self.current_tab].handle_back():
            return
        if self.current_tab != "dashboard":
            await self.action_show("dashboard")
        else:
            self.run_worker(self._report_saved_entries())

    async def _report_saved_entries(self) -> None:
        await self.session.wait_for_writes()
        warning = self._get_unsaved_warning()
        other_trials_hint = ", or o for the other trials" if self._has_start_screen else ""
        self.show_notice(warning or f"Everything is saved. Press q to quit{other_trials_hint}.", problem=bool(warning))

    @property
    def _has_start_screen(self) -> bool:
        return self is not self.app.screen_stack[0]

    async def action_other_trials(self) -> None:
        if self._has_start_screen:
            await self.close_when_saved(self._return_to_start)
        else:
            self.show_notice("This console was opened on one trial. For the others, press q, and run tsna by itself.")

    def _return_to_start(self) -> None:
        """Dismiss the screen. Its workers are canceled first, since they would update widgets that are removed."""
        for node in self.walk_children(with_self=True):
            self.workers.cancel_node(node)
        self.dismiss()

    async def close_when_saved(self, callback: Callable[[], object]) -> None:
        """Call `callback` once the queued entries are saved or held. If that would lose any, ask first."""

        def close_if_confirmed(is_confirmed: bool | None) -> None:
            if is_confirmed:
                callback()

        # Later keys wait too, so that none queues an entry or opens a dialog on a screen that is about to close.
        await self.session.wait_for_writes()
        if not (unsaved_count := self.session.held_entries.unstored_count):
            callback()
        elif not isinstance(self.app.screen, UnsavedEntriesDialog):
            await self.app.push_screen(UnsavedEntriesDialog(unsaved_count), close_if_confirmed)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        # The Subjects tab binds these keys to actions on its selected row.
        return not (self.current_tab == "subjects" and parameters in (("close_pilot",), ("note",)))

    def list_commands(self) -> Iterable[SystemCommand]:
        for name in self._list_tabs():
            yield SystemCommand(f"Go to {name.title()}", "", partial(self.action_show, name))
        for name, action in ACTIONS.items():
            if name == "reveal_all" and not self.session.design.blinded:
                continue
            if name == "monitor" and not self.session.design.interim_looks:
                continue
            if name in ("close_pilot", "extend_pilot") and not self.session.design.adapts:
                continue
            reason = get_unavailable_reason(name, self.session, self.status)
            yield SystemCommand(
                action.title, f"Unavailable: {reason}" if reason else action.help, partial(self.action_execute, name)
            )
        if self._has_start_screen:
            yield SystemCommand("Open another trial", "Back to the start screen", self.action_other_trials)
        yield from super().list_commands()

    async def _read_status_after_writes(self) -> Status | None:
        """Return the status once the queued entries are written, so that an action cannot overtake them."""
        await self.session.wait_for_writes()
        if self.status:
            with suppress(TsnaError):
                return await self.session.read_status()
        return self.status

    async def action_execute(self, name: str) -> None:
        """Start the action `name`, or say why it is unavailable."""
        session, pane = self.session, self.panes[self.current_tab]
        status = await self._read_status_after_writes()
        if reason := get_unavailable_reason(name, session, status):
            self.show_notice(reason, problem=True)
        elif name == "describe":
            await self._open_description_dialog()
        elif name == "interim" and status:
            await self._toggle_interim_analysis(status)
        elif name == "open_output":
            self.open_file(session.written_paths[-1])
        elif name == "extend_pilot":
            session.extend_pilot = True
            await self.action_show("allocate")
        elif name in registry.INPUT_FILE_DIALOGS:
            await self._select_input_file(name)
        elif name == "note":
            await self.open_dialog(create_note_dialog(session, None))
        elif name == "verify":
            await self.open_dialog(create_verify_dialog(session))
        elif name == "undo":
            await self._open_undo_dialog()
        elif name in registry.SUBJECT_DIALOGS:
            await self.open_dialog(registry.SUBJECT_DIALOGS[name](session, pane.get_selected_id()))
        elif name in ("site", "write_off") and status:
            create_dialog = create_issue_site_dialog if name == "site" else create_write_off_dialog
            await self.open_dialog(create_dialog(session, status, pane.get_selected_site()))
        elif status:
            await self.open_dialog(registry.STATUS_DIALOGS[name](session, status))

    async def action_issue_new_site(self) -> None:
        status = await self._read_status_after_writes()
        if reason := get_unavailable_reason("site", self.session, status):
            self.show_notice(reason, problem=True)
        elif status:
            await self.open_dialog(create_issue_site_dialog(self.session, status))

    async def _toggle_interim_analysis(self, status: Status) -> None:
        """Hide the interim analysis, or else ask whether to show it."""

        async def show_if_accepted(_: str | None) -> None:
            if self.session.interim:
                await self.action_show("result")

        if self.session.interim:
            self.session.interim = False
            self.update_display()
        else:
            await self.app.push_screen(create_interim_dialog(self.session, status), show_if_accepted)

    async def _open_description_dialog(self) -> None:
        try:
            await self.open_dialog(DescriptionForm(self.session, await self.session.read(Experiment.describe)))
        except TsnaError as error:
            self.show_notice(error, problem=True)

    async def _open_undo_dialog(self) -> None:
        """Open the dialog that reverts the last entry, or say why it cannot be reverted."""
        pane = self.panes[self.current_tab]
        try:
            if self.current_tab in self.session.held_entries.list_kinds():
                raise TsnaError("The entry that is held was never saved. ctrl+n discards it.")
            entry_events, status = await self.session.read(lambda trial: (find_last_entry(trial), trial.status()))
            pane.clear_last_entry()
            await self.open_dialog(create_undo_dialog(self.session, entry_events, status))
        except TsnaError as error:
            self.show_notice(error, problem=True)

    async def _select_input_file(self, action_name: str) -> None:
        """Open the file picker, and then the action's dialog on the selected file."""

        async def open_file_dialog(path: Path | None) -> None:
            if path:
                await self.open_dialog(registry.INPUT_FILE_DIALOGS[action_name](self.session, path))

        suffixes = (".tsna",) if action_name == "merge" else tsna_sdk.tables.ENDINGS
        picker = FilePicker(ACTIONS[action_name].title, self.session.trial.path.parent, suffixes)
        await self.app.push_screen(picker, open_file_dialog)

    async def open_dialog(self, dialog: Screen[str | None]) -> None:
        """Open `dialog`, and show the message that it returns as a notice."""
        self.clear_notice()
        await self.app.push_screen(dialog, lambda message: self.show_notice(message) if message else None)
