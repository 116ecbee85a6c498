"""Commands for a trial that runs at several sites."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, confirm

from tsna_sdk import Experiment, InvalidInput
from tsna_sdk.model.design_syntax import parse_names
from tsna_tui.actions import ActionResult
from tsna_tui.actions import sites as site_actions
from tsna_tui.cli.contexts import guard_output_file, open_for_update
from tsna_tui.cli.integrity import check_restore_confirmed
from tsna_tui.cli.options import File, Json, Operator, Overwrite, Reason, declare_flag
from tsna_tui.cli.output import has_terminal, print_result, print_text
from tsna_tui.cli.shell import format_command


def issue_site(
    file: File,
    out: Annotated[Path, Argument(help="The site's file. Name the same one to issue it again.")],
    name: Annotated[str, Option(help="The site's name.")],
    slots: Annotated[int, Option(help="How many subjects it may allocate. With 0, it only records.")] = 0,
    sealed: Annotated[bool, declare_flag("--sealed", "Give it kit numbers, and no arms.")] = False,
    strata: Annotated[
        list[str] | None, Option(metavar="NAME,NAME", help="The strata that it enrolls in, if not all.")
    ] = None,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Write a file for a site to work in offline. It has no seed.

    Example: tsna site maize.tsna north.tsna --name north --slots 60 --sealed
    """
    with guard_output_file(out), Experiment.open(file, operator=operator) as trial:
        if slots:
            check_restore_confirmed(trial)
        result = site_actions.issue_site(trial, out, name, slots, sealed, parse_names(strata))
    print_result(result, json)
    if json:
        return
    print_text("Next: back up this trial, and move the file to the site. Keep no second copy of it in use.", "dim")
    if result.data.sealed and result.data.slots:
        print_text(f"  {format_command('kits', file, 'KITS.csv', '--site', result.data.name)}", "dim")
    print_text(f"  {format_command('merge', file, out)}", "dim")


def write_off_site(
    file: File,
    name: Annotated[str, Argument(help="The site's name.")],
    reason: Reason,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Write off a lost site file, and return its slots to the budget.

    Example: tsna write-off maize.tsna north --reason "the laptop was stolen"
    """
    with open_for_update(file, operator, json) as trial:
        print_result(site_actions.write_off_site(trial, name, reason), json)


def write_kits(
    file: File,
    out: Annotated[Path, Argument(help="A .csv or .xlsx packing list, or .html cards for envelopes.")],
    site: Annotated[str | None, Option(metavar="NAME", help="Only this site's kits.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write the packing list or the cards for sealed kits.

    Example: tsna kits maize.tsna kits.csv, and then tsna kits maize.tsna cards.html
    """
    with guard_output_file(out), Experiment.open(file) as trial:
        path, message = site_actions.write_kits(trial, out, site, overwrite)
    print_result(ActionResult({"path": path}, message), json)


def reveal_arm(
    file: File,
    reason: Reason,
    subject: Annotated[str | None, Argument(metavar="ID", help="The subject's id.")] = None,
    reveals_all: Annotated[bool, declare_flag("--all", "End a blinded trial's blinding, permanently.")] = False,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Unblind one subject that has a kit, or a whole blinded trial, and log that.

    Example: tsna reveal north.tsna N-017 --reason "a severe reaction"
    """
    if reveals_all == (subject is not None):
        raise InvalidInput("Give either one subject's id, or --all to unblind the whole trial.")
    with open_for_update(file, operator, json) as trial:
        if subject is not None:
            return print_result(site_actions.reveal_arm(trial, subject, reason), json)
        if (status := trial.status()).blinded and not json and has_terminal():
            confirm(f"{site_actions.describe_unblinding(status)} Continue?", abort=True)
        print_result(site_actions.reveal_all(trial, reason), json)
