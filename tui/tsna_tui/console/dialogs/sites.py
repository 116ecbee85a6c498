"""The dialogs for a trial that runs at several sites."""

from pathlib import Path
from typing import Any

from tsna_sdk import Experiment, Message, SiteStatus, Status
from tsna_sdk.model.design_syntax import parse_names
from tsna_tui import parsing
from tsna_tui.actions import ActionResult
from tsna_tui.actions import sites as site_actions
from tsna_tui.console.dialogs.factories import create_action_dialog, create_reason_row, create_save_dialog, resolve_path
from tsna_tui.console.dialogs.forms import ActionDialog, ConfirmDialog, Row
from tsna_tui.console.session import Session
from tsna_tui.console.widgets.controls import Choice, TextField
from tsna_tui.messages import count_free_slots, has_sealed_sites


def create_issue_site_dialog(session: Session, status: Status, site_name: str = "") -> ActionDialog:
    """Create the dialog that writes a site's file, which is that of `site_name` if one is given."""

    def issue_site(
        trial: Experiment, name: str, slots: str, file: str, sealed: bool = True, strata: str = ""
    ) -> ActionResult[SiteStatus]:
        slot_count = parsing.parse_count(slots, "Slots")
        path = resolve_path(trial, file or f"{trial.path.stem}-{name}.tsna")
        site, message = site_actions.issue_site(trial, path, name, slot_count, sealed, parse_names([strata]))
        return ActionResult(site, f"{message} Print its kits next." if site.sealed and site.slots else message)

    # The default matches the other sites, since a site that has received arms cannot be sealed later.
    is_sealed = status.sites[site_name].sealed if site_name else has_sealed_sites(status)
    sealed_hints = {False: "The site sees its subjects' arms", True: "Kit numbers in place of arms"}
    rows = {
        "name": Row("Site", TextField(site_name, "as in north", disabled=bool(site_name))),
        "slots": Row("Slots", TextField(), "With 0, it only records outcomes"),
        "sealed": Row("Sealed", Choice({"no": False, "yes": True}, value=is_sealed), sealed_hints),
    }
    if session.design.blinded:
        del rows["sealed"]
    if session.design.strata:
        rows["strata"] = Row(
            "Strata", TextField(placeholder="as before" if site_name else "all"), "The site's strata, comma-separated"
        )
    rows["file"] = Row("Save as", TextField(placeholder=f"{session.trial.path.stem}-{site_name or 'SITE'}.tsna"))
    intro = (
        f"A site works offline in its own file, which has no seed. {count_free_slots(status):,} slots are free. "
        "To renew a site's slots, merge its file and issue to that same file."
    )
    if warning := session.restore_warning:
        intro = Message(warning, " ", intro)
    return create_action_dialog(session, "Issue a site file", intro, rows, issue_site)


def create_kits_dialog(session: Session, status: Status) -> ActionDialog:
    def write_kits(trial: Experiment, **values: Any) -> ActionResult[Path | None]:
        """Omit the path in a blinded trial, since the console offers to open any path that an action returns."""
        path, message = site_actions.write_kits(trial, **values)
        return ActionResult(None if status.blinded else path, message)

    sealed_sites = {name: name for name, site in status.sites.items() if site.sealed}
    site_row = Row("Site", Choice({"all": None, **sealed_sites}))
    intro = "Use .csv or .xlsx for the packing list, or .html for envelope cards. Both show future allocations."
    return create_save_dialog(session, "Print the kits", intro, "-kits.csv", write_kits, site=site_row)


def create_write_off_dialog(session: Session, status: Status, site_name: str = "") -> ActionDialog:
    rows = {"name": Row("Site", Choice({name: name for name in status.sites}, value=site_name or ...))}
    rows |= create_reason_row("the laptop was stolen")
    intro = "This returns a lost site file's slots to the budget. If the file is found, you can still merge it."
    title = "Write off a site's file"
    return create_action_dialog(session, title, intro, rows, site_actions.write_off_site, ConfirmDialog)


def create_reveal_all_dialog(session: Session, status: Status) -> ActionDialog:
    intro, rows = site_actions.describe_unblinding(status), create_reason_row("database lock")
    return create_action_dialog(session, "End the blinding", intro, rows, site_actions.reveal_all, ConfirmDialog)


SITE_DIALOGS = {
    "reveal_all": create_reveal_all_dialog,
    "site": create_issue_site_dialog,
    "kits": create_kits_dialog,
    "write_off": create_write_off_dialog,
}
