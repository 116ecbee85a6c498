"""Opens a written file in the program for its type."""

import os
import subprocess
import sys
from pathlib import Path

from tsna_sdk import FileError

# Other types are refused, since opening a script or a program would run it.
DOCUMENT_SUFFIXES = frozenset(
    (
        ".csv",
        ".docx",
        ".dta",
        ".htm",
        ".html",
        ".jsonl",
        ".md",
        ".pdf",
        ".png",
        ".svg",
        ".tex",
        ".toml",
        ".txt",
        ".xlsx",
    )
)


def can_open(path: Path) -> bool:
    """Return whether `path` is a document, or a directory that is not a macOS application."""
    return not path.suffix if path.is_dir() else path.suffix.lower() in DOCUMENT_SUFFIXES


def open_file(path: Path) -> None:
    """Start the default program for `path`, without waiting for it."""
    if not can_open(path):
        raise FileError(f"{path.name} is not a document or a table, so the console does not open it.")
    try:
        path = path.resolve(strict=True)
        if sys.platform == "win32":
            os.startfile(path)
        else:
            command = ["open" if sys.platform == "darwin" else "xdg-open", str(path)]
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    except OSError as error:
        raise FileError(f"Could not open {path}: {error.strerror}. Open it from your file manager.") from None
