"""The operations that the commands and the console share.

An action takes an open trial and the user's input, calls the SDK, and returns an `ActionResult`. The front ends only
collect the input and display the result. A message's next step is a `Remedy`, which each front end words itself.
"""

from pathlib import Path
from typing import NamedTuple


class ActionResult[T](NamedTuple):
    """The result of an action: `data` for `--json`, and `message` for a person."""

    data: T
    message: str


def create_path_result(path: Path) -> ActionResult[Path]:
    """Create the result of an action that wrote `path`."""
    return ActionResult(path, f"Wrote {path}.")
