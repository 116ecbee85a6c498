"""Validates paths, and creates files and directories atomically."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tsna_sdk.filesystem.temporary import create_temporary_directory
from tsna_sdk.model.errors import FileError, InvalidInput
from tsna_sdk.model.remedies import suggest_options

PathLike = str | os.PathLike[str]


# A Path changes a URL's slashes, so each pattern accepts either kind.
_CONNECTION_STRING = re.compile(
    r"""
    ^\s*postgres(ql)?(\+\w+)?:[/\\]                     # a PostgreSQL URL
    | (\w\w:[/\\]|//)[/\\]*[^/\\:\s]*:.*@               # any URL with a password before the host
    | ^[^/\\:\s]{2,}:\S*@\S*[/\\\#]                     # the same, without the scheme or its slashes
    | [?&;](ssl)?(password|pwd)=                        # a password as a parameter
    | \b(host|server|dbname|user)\s*=.*password\s*=     # libpq's keyword form, in either order
    | password\s*=.*\b(host|server|dbname|user)\s*=
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)


def is_connection_string(text: str) -> bool:
    """Return whether `text` is a PostgreSQL URL or holds a server's password, and so must not be shown as a path."""
    return bool(_CONNECTION_STRING.search(text))


def _expand_path(path: PathLike) -> Path:
    """Return `path` with ~ expanded. Reject other types, and connection strings."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidInput(f"path must be a str or a Path, got {type(path).__name__}.")
    if is_connection_string(str(path)):
        raise InvalidInput("path must be a file's path, got a server's URL. Only a trial can be a URL, as a str.")
    # Not Path.expanduser, which raises on a name such as ~old.tsna.
    return Path(os.path.expanduser(path))


def resolve_path(path: PathLike) -> Path:
    return _expand_path(path).absolute()


def is_same_file(first: object, second: object) -> bool:
    """Return whether two paths resolve to the same file, or two addresses name the same trial."""
    if not (isinstance(first, Path) and isinstance(second, Path)):
        return first == second
    return first.exists() and second.exists() and first.samefile(second)


def validate_output_path(path: PathLike, overwrite: bool, *, trial: object = None, reading: Path | None = None) -> Path:
    """Return the validated path for an export or a report. It may be neither `trial` nor the input `reading`."""
    target = _expand_path(path)
    if isinstance(trial, Path) and (
        is_same_file(target, trial) or target.resolve() == Path(f"{trial.resolve()}-journal")
    ):
        raise FileError(f"{target} is the trial's own file. Choose another name.")
    if reading and is_same_file(target, reading):
        raise FileError(f"{target} is the table that is being read, and would be lost. Choose another name.")
    if target.suffix.lower() == ".tsna":
        raise FileError(f"{target} has the extension of a trial, .tsna. Choose another extension.")
    if target.is_dir() or not target.parent.is_dir():
        raise FileError(f"{target} is a directory, or its parent does not exist. Check the path.")
    check_may_write(target, overwrite)
    return target


def check_may_write(path: Path, overwrite: bool) -> None:
    """Raise FileError if `path` exists, unless `overwrite` is set."""
    if os.path.lexists(path) and not overwrite:
        raise FileError(
            f"{path} already exists. Choose another name, or replace it with ", suggest_options(overwrite=True), "."
        )


def _check_parent_exists(path: Path) -> None:
    if not path.parent.is_dir():
        raise FileError(f"The directory {path.parent} does not exist. Create it, or check the path.")


@contextmanager
def create_file(path: Path, *, overwrite: bool = False, private: bool = False) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` once the block has succeeded and the file is synced.

    Only its owner can read a `private` file.
    """
    _check_parent_exists(path)
    cleanup = ExitStack()
    try:
        if not overwrite and os.path.lexists(path):
            raise FileExistsError
        temporary_path = cleanup.enter_context(create_temporary_directory(path.parent, private=private)) / "draft"
        temporary_path.touch(0o600 if private else 0o666)
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        if overwrite:
            temporary_path.replace(path)
        else:
            _rename_exclusive(temporary_path, path)
        _sync_directory(path.parent)
    except FileExistsError:
        raise FileError(f"{path} already exists, and was left as it is. Choose another name.") from None
    except OSError as error:
        raise FileError(
            f"Could not write {path}: {error.strerror}. Free disk space, close any program that has it open, "
            "or choose another path."
        ) from error
    finally:
        cleanup.close()


def _rename_exclusive(temporary_path: Path, path: Path) -> None:
    """Move `temporary_path` to `path`. Raise FileExistsError if `path` exists."""
    try:
        os.link(temporary_path, path)
    except OSError:
        # FAT file systems lack hard links, which are the only portable way to rename without replacing.
        if os.path.lexists(path):
            raise FileExistsError from None
        temporary_path.rename(path)


def _sync_directory(directory: Path) -> None:
    # Windows cannot open a directory, and NTFS journals directory entries anyway.
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def create_directory(path: Path) -> Iterator[Path]:
    """Yield a temporary directory, and rename it to `path` on success. Only an empty directory is replaced."""
    _check_parent_exists(path)
    try:
        if os.path.lexists(path) and (not path.is_dir() or any(path.iterdir())):
            raise FileError(f"{path} already exists, and was left as it is. Choose a new name for the directory.")
        with create_temporary_directory(path.parent, private=False) as directory:
            (temporary_path := directory / "draft").mkdir()
            yield temporary_path
            if path.is_dir():
                path.rmdir()
            temporary_path.rename(path)
    except OSError as error:
        raise FileError(
            f"Could not write {path}: {error.strerror}. Free disk space, or choose another path."
        ) from error
