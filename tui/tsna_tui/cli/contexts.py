"""Context managers around a command's writes. They report the consequences or, after Ctrl-C, what was saved."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from typer import Exit

from tsna_sdk import Experiment, ServerAddress, Status
from tsna_sdk.model.formatting import join_words
from tsna_tui.cli.next_steps import print_next_steps
from tsna_tui.cli.output import print_text, print_warning
from tsna_tui.messages import format_event

INTERRUPTED_EXIT_CODE = 130


def exit_interrupted(message: str) -> NoReturn:
    print_warning(f"Interrupted. {message}")
    raise Exit(INTERRUPTED_EXIT_CODE)


@contextmanager
def open_for_update(file: Path, operator: str | None, as_json: bool, uses_tables: bool = False) -> Iterator[Experiment]:
    """Open a trial for a write. Afterward, unless `as_json`, print what the write triggered and the next steps."""
    with Experiment.open(file, operator=operator) as trial:
        try:
            previous_status = trial.status()
            yield trial
            if not as_json:
                _print_status_changes(previous_status, trial.status())
                print_next_steps(trial, file, uses_tables)
        except KeyboardInterrupt:
            last_event = trial.last_saved()
            if last_event is None:
                exit_interrupted("Nothing was saved.")
            exit_interrupted(f"The work was saved, up to this: {format_event(last_event)}")


def _print_status_changes(previous: Status, current: Status) -> None:
    """Print any pilot closure, dropped arm or new recommendation."""
    is_new_split = previous.pi_hat is None or previous.pilot_sds != current.pilot_sds
    if current.adapts and current.stage == "adaptive" and current.pi_hat is not None and is_new_split:
        print_text(f"The pilot is closed. {current.explanation}", "bold")
    if dropped_arms := [name for name, arm in current.arms.items() if arm.dropped and not previous.arms[name].dropped]:
        print_text(
            f"Dropped at an interim analysis: {join_words(dropped_arms)}. Their pending outcomes still count.", "bold"
        )
    if current.recommendation and current.recommendation != previous.recommendation:
        print_text(current.recommendation, "bold")


@contextmanager
def guard_output_file(path: Path | ServerAddress) -> Iterator[None]:
    """Report after Ctrl-C whether the file `path`, which is written atomically, was saved."""
    if isinstance(path, ServerAddress):
        yield
        return
    previous_signature = _get_file_signature(path)
    try:
        yield
    except KeyboardInterrupt:
        is_saved = _get_file_signature(path) != previous_signature
        exit_interrupted(f"{path} was saved, whole." if is_saved else f"Nothing was saved to {path}.")


def _get_file_signature(path: Path) -> tuple[int, int] | None:
    """Return the inode and the modification time of `path`, or None if it does not exist."""
    with suppress(OSError):
        file_status = os.stat(os.path.expanduser(path))
        return file_status.st_ino, file_status.st_mtime_ns
    return None
