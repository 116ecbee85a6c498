"""Temporary directories that a later process removes if their owner was killed."""

import secrets
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
lazy import socket

lazy from filelock import FileLock

_LOCK_FILE = "owner.lock"
_CONTENT_DIRECTORY = "content"


@contextmanager
def create_temporary_directory(parent: Path | None = None, *, private: bool = True) -> Iterator[Path]:
    """Yield an empty directory under `parent`, by default the system's, and remove those whose owners were killed.

    The owner holds a file lock, which the operating system releases when the process ends.
    """
    # A sync folder copies a directory to other hosts without its lock, so each host removes only its own.
    prefix = f"{'.' if parent else ''}tsna-{zlib.crc32(ascii(socket.gethostname()).encode()):08x}-"
    parent = parent or Path(tempfile.gettempdir())
    _remove_orphaned_directories(parent, prefix)
    root = parent / f"{prefix}{secrets.token_hex(6)}.part"
    try:
        # Windows ignores a file's mode, but applies a private directory's access list to the files created in it.
        root.mkdir(0o700 if private else 0o777)
        with ExitStack() as stack:
            # Some network drives have no locks. No other process can then take the lock either.
            with suppress(OSError):
                stack.enter_context(FileLock(root / _LOCK_FILE))
            # Created after the lock, so an unlocked root that has this subdirectory has no live owner.
            (root / _CONTENT_DIRECTORY).mkdir()
            stack.callback(shutil.rmtree, root / _CONTENT_DIRECTORY, ignore_errors=True)
            yield root / _CONTENT_DIRECTORY
    finally:
        shutil.rmtree(root, ignore_errors=True)


def _remove_orphaned_directories(parent: Path, prefix: str) -> None:
    for root in parent.glob(f"{prefix}*.part"):
        # A held lock raises filelock.Timeout, which is an OSError, as is the error for another user's directory.
        with suppress(OSError):
            if root.is_symlink() or not all((root / name).exists() for name in (_LOCK_FILE, _CONTENT_DIRECTORY)):
                continue
            with FileLock(root / _LOCK_FILE, blocking=False, preserve_lock_file=True):
                shutil.rmtree(root / _CONTENT_DIRECTORY)
            # Windows cannot delete the lock file while it is open.
            shutil.rmtree(root)
