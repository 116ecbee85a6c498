"""Every public name has a complete docstring, with an example that runs."""

import ast
import dataclasses
import doctest
import inspect
import re
import sqlite3
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import tsna_sdk
from tests.helpers import ROOT
from tests.reference import get_public_members
from tsna_sdk import Design, Experiment, Message, Outcome, planning, report, sync, tables


def iter_public_objects():
    for module in (tsna_sdk, planning, report, sync, tables):
        for name in module.__all__:
            if getattr(public_object := getattr(module, name), "__module__", "").startswith("tsna_sdk"):
                yield name, public_object
    for owner in (Experiment, Design, Outcome, Message, tsna_sdk.TakeUp, planning.Model, planning.Simulation):
        for name, member in get_public_members(owner).items():
            if isinstance(member, classmethod) or inspect.isfunction(member):
                yield f"{owner.__name__}.{name}", getattr(owner, name)


PUBLIC = dict(iter_public_objects())


def list_documented_names(public_object):
    if hasattr(public_object, "model_fields"):
        return [name for name in public_object.__annotations__ if name != "type" and name in public_object.model_fields]
    if dataclasses.is_dataclass(public_object) or hasattr(public_object, "_fields"):
        return list(public_object.__annotations__)
    return (
        []
        if inspect.isclass(public_object)
        else [name for name in inspect.signature(public_object).parameters if name != "self"]
    )


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_documents_fields_and_result(name):
    public_object = PUBLIC[name]
    text = inspect.cleandoc(public_object.__doc__)
    assert [
        field for field in list_documented_names(public_object) if not re.search(rf"(?m)^    {field}: ", text)
    ] == []
    if inspect.isroutine(public_object):
        assert ("Returns:" in text) == (inspect.signature(public_object).return_annotation is not None)


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_example_runs(name, tmp_path, monkeypatch, seed_examples):
    text = inspect.cleandoc(PUBLIC[name].__doc__)
    names = {"Path": Path, "sqlite3": sqlite3, "tables": tables, "planning": planning, "report": report, "sync": sync}
    example = doctest.DocTestParser().get_doctest(text, vars(tsna_sdk) | names, name, None, 0)
    for step in example.examples:
        # A traceback gives an error's module too.
        step.exc_msg = step.exc_msg and f"...{step.exc_msg}"
    monkeypatch.chdir(tmp_path)
    failures = []
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example, out=failures.append)
    assert results.attempted
    assert not results.failed, "".join(failures)


def test_imports_are_at_module_level():
    """A slow one is marked `lazy`. Only the entry point imports later, so that it catches Ctrl-C."""
    file_names = set()
    for path in [*ROOT.glob("tsna_sdk/**/*.py"), *ROOT.glob("tui/**/*.py")]:
        for function in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            descendants = ast.walk(function) if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef) else ()
            if any(isinstance(node, ast.Import | ast.ImportFrom) for node in descendants):
                file_names.add(path.name)
    assert file_names == {"__main__.py"}


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("mypy"), reason="needs mypy")
def test_mypy_checks_design_fields(tmp_path):
    program = 'from tsna_sdk import Design\nDesign(budget=40, strata=["a", "b"])\nDesign(budjet=40)\nDesign(budget="x")'
    # numpy's stubs are skipped: they do not affect the result, and take most of the time.
    settings = "[mypy]\nfollow_imports = silent\n[mypy-numpy.*]\nfollow_imports = skip\nfollow_imports_for_stubs = true"
    (tmp_path / "mypy.ini").write_text(settings, encoding="utf-8")
    options = "--config-file", tmp_path / "mypy.ini", "--cache-dir", tmp_path
    command = [sys.executable, "-m", "mypy", *options, "-c", program]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")
    assert re.findall(r"<string>:(\d): error", result.stdout) == ["3", "4"], result
