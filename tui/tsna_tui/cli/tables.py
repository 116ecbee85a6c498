"""Commands that import outcomes and export the data."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from tsna_sdk import Experiment, InvalidInput
from tsna_sdk.model.formatting import format_lines
from tsna_tui.actions import files as file_actions
from tsna_tui.actions import imports as import_actions
from tsna_tui.actions import variables as variable_actions
from tsna_tui.cli.contexts import guard_output_file, open_for_update
from tsna_tui.cli.next_steps import print_written_path
from tsna_tui.cli.options import (
    Correct,
    DryRun,
    File,
    Json,
    Operator,
    Overwrite,
    SkipProblems,
    declare_flag,
    with_import_options,
)
from tsna_tui.cli.output import print_error, print_json, print_text, show_progress
from tsna_tui.import_options import OUTCOME_OPTION_NAMES, ImportValues


@with_import_options([*OUTCOME_OPTION_NAMES, "baseline"], baseline={"help": "With --baselines: a baseline's column."})
def import_outcomes(
    import_values: ImportValues,
    file: File,
    table: Annotated[Path, Argument(help="A CSV, TSV, zip, xlsx, xls, ods, Stata or SPSS file.")],
    baselines: Annotated[
        bool, declare_flag("--baselines", "Record baselines that were measured before treatment, and not outcomes.")
    ] = False,
    reason: Annotated[str | None, Option(help="With --baselines: why they arrive after allocation.")] = None,
    correct: Correct = None,
    dry_run: DryRun = False,
    skip_problems: SkipProblems = False,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Record the outcomes, or the baselines, in a survey export: all of them, or none.

    Example: tsna import maize.tsna endline.csv --id hh_id --outcome yield_kg --missing -999
    """
    if not baselines and (reason or import_values["baseline"]):
        raise InvalidInput("--baseline and --reason go with --baselines. Add that, or leave them out.")
    import_table: Any = (
        partial(variable_actions.import_baselines, reason=reason) if baselines else import_actions.import_outcomes
    )
    with open_for_update(file, operator, json, uses_tables=True) as trial:
        with show_progress("Importing") as progress:
            intake, summary = import_table(
                trial,
                table,
                import_values,
                correct=correct,
                skip_problems=skip_problems,
                dry_run=dry_run,
                progress=progress,
            )
        if json:
            print_json(intake)
        else:
            print_text(format_lines(intake.notes, 100))
            print_text(summary, "bold")
            if intake.problems and skip_problems:
                print_text(import_actions.format_problems(intake))
        if intake.problems and not skip_problems:
            advice = "Nothing was written. Fix these problems, or import the other rows with --skip-problems.\n"
            print_error(advice, import_actions.format_problems(intake))
            raise Exit(1)
        if dry_run:
            if not json:
                print_text("Next: nothing was written; run this again without --dry-run.", "dim")
            raise Exit


def export_data(
    file: File,
    out: Annotated[Path, Argument(help="A .csv, .xlsx or .dta file for the subjects, or .jsonl for the log.")],
    with_seed: Annotated[bool, declare_flag("--with-seed", "Put the secret seed in the log's export.")] = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write the subjects or the log to a file.

    Example: tsna export maize.tsna maize.csv
    """
    with guard_output_file(out), Experiment.open(file) as trial:
        with show_progress("Exporting") as progress:
            result = file_actions.export_data(trial, out, overwrite, progress, with_seed)
        print_written_path(trial, file, result, json)
