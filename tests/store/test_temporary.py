"""Cleanup of temporary directories, with live and killed owners."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tsna_sdk.filesystem.files import create_file
from tsna_sdk.filesystem.temporary import create_temporary_directory

OWNER_SCRIPT = """
from tsna_sdk.filesystem.files import create_file
from tsna_sdk.filesystem.temporary import create_temporary_directory
with create_temporary_directory() as directory:
    (directory / "data.csv").write_bytes(b"id")
    print(directory, flush=True)
    input()
"""


@pytest.fixture
def temporary_root(tmp_path, monkeypatch):
    (root := tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(root))
    return root


@pytest.fixture
def owner(temporary_root):
    environment = os.environ | {"TMPDIR": str(temporary_root)}
    command = [sys.executable, "-c", OWNER_SCRIPT]
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield process, Path(process.stdout.readline().strip())
        process.kill()


def test_directory_is_removed_on_exit(temporary_root):
    with create_temporary_directory() as directory:
        (directory / "data.csv").touch()
    assert list(temporary_root.iterdir()) == []


def test_directory_of_killed_process_is_removed(temporary_root, owner):
    process, _ = owner
    process.kill()
    process.wait()
    with create_temporary_directory():
        pass
    assert list(temporary_root.iterdir()) == []


def test_directory_of_live_process_is_kept(owner):
    _, directory = owner
    for _ in range(2):
        with create_temporary_directory():
            assert (directory / "data.csv").read_bytes() == b"id"


def test_directory_of_same_process_is_kept(temporary_root):
    with create_temporary_directory() as outer_directory, create_temporary_directory():
        assert outer_directory.is_dir()


def test_unrelated_directory_with_same_prefix_is_kept(temporary_root):
    (directory := temporary_root / "tsna-notes" / "content").mkdir(parents=True)
    with create_temporary_directory():
        assert directory.is_dir()


def test_draft_of_killed_writer_is_removed_by_next_write(tmp_path):
    script = (
        "import os, pathlib, tsna_sdk.filesystem.files as files\n"
        "with files.create_file(pathlib.Path('a.csv')): os._exit(0)"
    )
    (directory := tmp_path / "output").mkdir()
    subprocess.run([sys.executable, "-c", script], cwd=directory, check=True)
    assert len(list(directory.iterdir())) == 1
    with create_file(directory / "b.csv"):
        pass
    assert [path.name for path in directory.iterdir()] == ["b.csv"]


def test_directory_of_another_host_is_kept(tmp_path, monkeypatch):
    with create_temporary_directory(tmp_path) as directory:
        copy = shutil.copytree(
            directory.parent, tmp_path / "synced" / directory.parent.name, copy_function=touch_target
        )
    monkeypatch.setattr("socket.gethostname", lambda: "another host")
    with create_temporary_directory(tmp_path / "synced"):
        assert (copy / "content").is_dir()


def touch_target(source, target):
    Path(target).touch()
