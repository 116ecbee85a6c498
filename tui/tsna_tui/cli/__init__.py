"""The `tsna` command."""

import os
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from tsna_sdk import ServerAddress, TsnaError, UnconfirmedRestoreWarning, __version__, locate
from tsna_tui.cli import options, output
lazy from tsna_tui.cli import (
    amendments,
    analysis,
    contexts,
    creation,
    data_entry,
    follow_up,
    help_panels,
    integrity,
    planning,
    publication,
    queries,
    scenario_options,
    sites,
    surveys,
    tables,
)

# Each lambda returns a command's function, so that only the module of the command that runs is imported.
COMMAND_GROUPS: dict[str, dict[str, Callable[[], Any]]] = {
    "A trial, from start to finish": {
        "demo": lambda: queries.run_demo,
        "plan": lambda: planning.plan,
        "new": lambda: creation.create_trial,
        "open": lambda: queries.open_console,
        "allocate": lambda: data_entry.allocate_subjects,
        "record": lambda: data_entry.record_outcome,
        "import": lambda: tables.import_outcomes,
        "status": lambda: queries.show_status,
        "report": lambda: publication.write_report,
    },
    "Manage a running trial": {
        "operator": lambda: creation.set_operator,
        "missing": lambda: data_entry.mark_missing,
        "adverse-event": lambda: follow_up.manage_adverse_events,
        "note": lambda: data_entry.add_note,
        "monitor": lambda: publication.run_interim_analysis,
        "close-pilot": lambda: data_entry.close_pilot,
        "finish": lambda: data_entry.finish_trial,
    },
    "Correct an entry, or amend the trial": {
        "correct": lambda: amendments.correct_outcome,
        "pending": lambda: amendments.mark_pending,
        "amend": lambda: amendments.amend_subject,
        "void": lambda: amendments.void_subject,
        "withdraw": lambda: amendments.withdraw_subject,
        "exclude": lambda: amendments.exclude_subjects,
        "readmit": lambda: amendments.readmit_subject,
        "amend-design": lambda: creation.amend_design,
        "budget": lambda: amendments.set_budget,
        "funds": lambda: amendments.set_funds,
        "close-enrollment": lambda: amendments.close_enrollment,
    },
    "Inspect and export": {
        "log": lambda: queries.show_log,
        "export": lambda: tables.export_data,
    },
    "Analyze and publish": {
        "analyze": lambda: analysis.analyze,
        "simulate": lambda: planning.simulate,
        "describe": lambda: publication.describe_study,
        "protocol": lambda: publication.write_protocol,
        "package": lambda: publication.write_package,
    },
    "Use a survey server": {"link": lambda: surveys.link_form, "sync": lambda: surveys.sync_forms},
    "Work at several sites": {
        "site": lambda: sites.issue_site,
        "merge": lambda: integrity.merge_file,
        "kits": lambda: sites.write_kits,
        "reveal": lambda: sites.reveal_arm,
        "write-off": lambda: sites.write_off_site,
    },
    "Verify and back up": {
        "verify": lambda: integrity.verify_trial,
        "backup": lambda: integrity.write_backup,
        "restore": lambda: integrity.restore_backup,
        "confirm-restore": lambda: integrity.confirm_restore,
    },
}
COMMANDS = {name: (group, getter) for group, getters in COMMAND_GROUPS.items() for name, getter in getters.items()}


def _hide_metavar(help_option: Any) -> Any:
    """Hide the <bool> that Typer would show after `help_option`, as if it took a value."""
    help_option.metavar = ""
    return help_option


class _Group(TyperGroup):
    def get_help_option(self, ctx: Any) -> Any:
        return _hide_metavar(super().get_help_option(ctx))


class _Command(TyperCommand):
    def get_help_option(self, ctx: Any) -> Any:
        return _hide_metavar(super().get_help_option(ctx))

    def format_help(self, ctx: Any, formatter: Any) -> None:
        self.params = help_panels.arrange_options(str(self.name), self.params)
        super().format_help(ctx, formatter)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Reject a repeated single-value option, of which Typer would keep only the last value."""
        if self.name in ("plan", "simulate"):
            args = scenario_options.expand_per_arm_options(args)
        _, _, parsed_parameters = self.make_parser(ctx).parse_args(args=list(args))
        for parameter, count in Counter(parsed_parameters).items():
            is_single_valued = not parameter.multiple and not getattr(parameter, "is_flag", False)
            if count > 1 and is_single_valued:
                ctx.fail(f"{parameter.opts[0]} is given {count} times, and only one can be used. Keep the right one.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            contexts.exit_interrupted("No event was added to any trial.")


def _show_version(is_requested: bool) -> None:
    if is_requested:
        output.print_text(f"tsna {__version__}")
        raise typer.Exit


def _run_without_command(
    context: typer.Context,
    version: Annotated[bool, options.declare_flag("--version", "Show the version.", callback=_show_version)] = False,
) -> None:
    """Run field trials by two-stage Neyman allocation. With no command, open the console.

    Example: tsna new maize.tsna --budget 400, and then tsna maize.tsna
    """
    if context.invoked_subcommand is None:
        output.print_text(context.get_help())


def build_app(command_name: str | None = None) -> typer.Typer:
    """Build the application, with only `command_name` if it is given, since building every command is slow."""
    app = typer.Typer(
        cls=_Group,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(_run_without_command)
    for name, (group, get_command) in COMMANDS.items():
        if command_name in (None, name):
            # A negative value, such as -3.5, must not be parsed as an option.
            settings = {"ignore_unknown_options": name in ("record", "correct")}
            app.command(name, cls=_Command, rich_help_panel=group, context_settings=settings)(get_command())
    return app


def _redact_password(argument: str) -> str:
    """Move a URL's password to PGPASSWORD, so that no message that repeats `argument` can show it."""
    is_survey_url = re.match(r"(?i)(--[\w-]+=)?https?://", argument)
    address = None if is_survey_url else locate(argument)
    if not isinstance(address, ServerAddress):
        return argument
    if address.password:
        os.environ["PGPASSWORD"] = address.password
    return str(address)


def main(arguments: list[str] | None = None) -> None:
    """Run the command in `arguments`, and report an expected error without a traceback."""
    arguments = sys.argv[1:] if arguments is None else arguments
    output.configure_stream_encoding()
    # The commands and the console give this warning in their own terms.
    warnings.filterwarnings("ignore", category=UnconfirmedRestoreWarning)
    try:
        arguments = list(map(_redact_password, arguments))
        first_argument = arguments[0] if arguments else "-"
        is_trial_location = "://" in first_argument or Path(first_argument).suffix or Path(first_argument).is_file()
        if first_argument not in COMMANDS and not first_argument.startswith("-") and is_trial_location:
            first_argument, arguments = "open", ["open", *arguments]
        if not arguments and output.has_terminal():
            return queries.open_start_screen()
        build_app(first_argument if first_argument in COMMANDS else None)(arguments, prog_name="tsna")
    except TsnaError as error:
        output.print_error(error)
        sys.exit(1)
    except OSError as error:
        output.print_error(f"{error}. Check the path and its permissions.")
        sys.exit(1)
    except MemoryError:
        output.print_error("Out of memory. Split the input, or close other programs.")
        sys.exit(1)
