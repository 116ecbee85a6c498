"""Commands that link and sync a survey server's forms."""

from datetime import datetime
from typing import Annotated, Any

from typer import Argument, Exit, Option, confirm, prompt

import tsna_sdk
from tsna_sdk import Experiment, InvalidInput
from tsna_sdk.model.formatting import format_lines
from tsna_tui.actions import ActionResult
from tsna_tui.actions import imports as import_actions
from tsna_tui.cli.contexts import open_for_update
from tsna_tui.cli.options import Correct, DryRun, File, Json, Operator, SkipProblems, declare_flag, with_import_options
from tsna_tui.cli.output import has_terminal, print_error, print_json, print_result, print_text
from tsna_tui.cli.shell import format_command
from tsna_tui.import_options import IMPORT_OPTIONS, ImportValues


@with_import_options(IMPORT_OPTIONS)
def link_form(
    import_values: ImportValues,
    file: File,
    url: Annotated[str | None, Argument(help="The form's address. With none, the links are listed.")] = None,
    name: Annotated[str | None, Option(help="What to call the link, if not the form's id.")] = None,
    roster: Annotated[
        bool, declare_flag("--roster", "The form enrolls subjects, and each sync allocates them.")
    ] = False,
    remove: Annotated[bool, declare_flag("--remove", "Remove the link that --name gives.")] = False,
    renamed: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="A question that has changed its name.")
    ] = None,
    json: Json = False,
) -> None:
    """Link a form on ODK Central, KoboToolbox or REDCap, with the options to import it by.

    Example: tsna link maize.tsna https://central.example.org/projects/1/forms/endline --id hh_id --missing -999
    """
    if remove and (url or not name):
        raise InvalidInput("To remove a link, give its --name and no address.")
    with Experiment.open(file) as trial:
        if remove and name:
            tsna_sdk.sync.unlink(trial, name)
        elif url:
            import_actions.link_form(trial, url, import_values, name=name, roster=roster, renamed=renamed or ())
        links = list(tsna_sdk.sync.links(trial).values())
    print_result(ActionResult(links, format_lines(links) or "No form is linked."), json)
    if url and not json:
        print_text(f"Next: see what it would bring.\n  {format_command('sync', file, '--dry-run')}", "dim")


def _prompt_for_login(host: str, requires_user: bool) -> tsna_sdk.sync.Login:
    """Prompt for a login. The prompt names `host`, since the trial's file may have come from someone else."""
    print_text(f"This trial is linked to {host}. Sign in only if that is your server.", "bold")
    user = prompt("Email address") if requires_user else ""
    secret = prompt("Password" if requires_user else "API token", hide_input=True)
    return tsna_sdk.sync.Login(host, secret, user, confirm("Remember it in this computer's keyring?"))


def sync_forms(
    file: File,
    only: Annotated[str | None, Option(metavar="NAME", help="Pull only this link.")] = None,
    dry_run: DryRun = False,
    correct: Correct = None,
    skip_problems: SkipProblems = False,
    push: Annotated[
        str | None,
        Option(metavar="LIST", help="Also put the arms or kits in this entity list. Every device can read it."),
    ] = None,
    watch: Annotated[bool, declare_flag("--watch", "Sync again and again, until Ctrl-C.")] = False,
    every: Annotated[float, Option(metavar="MINUTES", help="The pause between those syncs.")] = 5,
    sign_in_again: Annotated[bool, declare_flag("--sign-in-again", "Ask for the login, even if one is known.")] = False,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Import the linked forms' submissions. A form that has a problem is not imported.

    Example: tsna sync maize.tsna
    """
    if watch and dry_run:
        raise InvalidInput("Give --watch or --dry-run, not both.")
    sync_options: dict[str, Any] = {
        "only": only,
        "correct": correct,
        "skip_problems": skip_problems,
        "push": push,
        "ask": _prompt_for_login if has_terminal() and not json else None,
        "sign_in_again": sign_in_again,
    }
    with open_for_update(file, operator, json, uses_tables=True) as trial:
        if watch:
            results = tsna_sdk.sync.watch(trial, 60 * every, **sync_options)
        else:
            results = iter([tsna_sdk.sync.run(trial, dry_run=dry_run, **sync_options)])
        for synced in results:
            if json:
                print_json(synced)
                continue
            if watch:
                print_text(f"{datetime.now():%Y-%m-%d %H:%M}", "dim")
            if synced.results or synced.notes:
                print_text(synced)
            if synced.problems:
                print_error(format_lines(synced.problems))
        are_problems_skipped = skip_problems and all(problem.subject for problem in synced.problems)
        if synced.problems and not are_problems_skipped:
            raise Exit(1)
