"""Stores the operator's name between runs."""

import os
from pathlib import Path

from typer import get_app_dir

from tsna_sdk import FileError, InvalidInput, printable

MAX_NAME_LENGTH = 100


def _get_settings_path() -> Path:
    return Path(os.environ.get("TSNA_SETTINGS") or get_app_dir("tsna"), "operator.txt")


def load_operator_name() -> str | None:
    """Return the operator's name for the log, or None to use the login name."""
    try:
        name = os.environ.get("TSNA_OPERATOR") or _get_settings_path().read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return None
    return printable(name).strip()[:MAX_NAME_LENGTH] or None


def save_operator_name(text: str) -> str:
    """Validate and store the operator's name, and return it without surrounding whitespace."""
    name, path = text.strip(), _get_settings_path()
    if not name or len(name) > MAX_NAME_LENGTH or name != printable(name):
        raise InvalidInput(f"The operator's name must have 1 to {MAX_NAME_LENGTH} printable characters.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name, encoding="utf-8")
    except OSError as error:
        raise FileError(
            f"The operator's name cannot be saved in {path} ({error.strerror}). Set TSNA_OPERATOR instead."
        ) from None
    return name
