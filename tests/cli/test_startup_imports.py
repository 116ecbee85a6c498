"""Imports are most of a quick command's time. If a test here fails, mark the new import `lazy`."""

import json

import pytest

from tests.helpers import run_python
from tsna_sdk import Design, Experiment

LIST_IMPORTS = """
import contextlib, json, sys
from tsna_tui.cli import main
with contextlib.redirect_stdout(sys.stderr):
    try:
        main(sys.argv[1:])
    except SystemExit as exit:
        assert not exit.code
print(json.dumps(list(sys.modules)))
"""
SLOW_MODULES = {
    *("numpy", "scipy", "sqlite_utils", "matplotlib", "textual", "jinja2", "cryptography", "psycopg", "asyncio"),
    *("openpyxl", "pyreadstat", "chardet", "narwhals", "filelock", "httpx"),
    *("tsna_sdk.analysis", "tsna_sdk.planning", "tsna_sdk.report", "tsna_sdk.sync", "tsna_sdk.tables"),
    *("tsna_sdk.domain.amendments", "tsna_tui.cli.planning", "tsna_tui.console"),
}
# Each of TSNA's modules adds about 0.3% to the time of `tsna status`.
MAX_OWN_MODULE_COUNT = 130


def list_imports(*arguments):
    return set(json.loads(run_python(LIST_IMPORTS, *arguments)))


@pytest.fixture(scope="module")
def new_status_imports(tmp_path_factory):
    path = tmp_path_factory.mktemp("new") / "t.tsna"
    Experiment.create(path, Design(budget=40), seed=1).close()
    return list_imports("status", path)


def test_status_of_new_trial_imports_no_slow_module(new_status_imports):
    assert not SLOW_MODULES & new_status_imports


def test_status_of_new_trial_imports_few_own_modules(new_status_imports):
    assert sum(name.startswith("tsna_") for name in new_status_imports) <= MAX_OWN_MODULE_COUNT


def test_status_of_finished_trial_imports_no_slow_module(create_trial):
    trial = create_trial(method="balanced")
    subject_ids = [allocation.subject for allocation in trial.allocate_roster(range(40))]
    trial.record_many({subject: int(subject) for subject in subject_ids})
    assert trial.status().stage == "finished"
    assert not SLOW_MODULES & list_imports("status", trial.path)


@pytest.mark.parametrize("arguments", [("allocate", "2"), ("record", "1", "5")], ids=lambda arguments: arguments[0])
def test_single_write_imports_no_slow_module(create_trial, arguments):
    trial = create_trial()
    trial.allocate()
    assert not SLOW_MODULES & list_imports(arguments[0], trial.path, *arguments[1:])


def test_sdk_imports_no_slow_module_or_front_end():
    modules = run_python("import sys, tsna_sdk; print(*sys.modules)").split()
    assert (SLOW_MODULES | {"typer", "rich"}).isdisjoint(modules)


USE_DEFERRED_MODULE = """
import sys
from tsna_tui.deferred_modules import DeferringFinder
sys.meta_path.insert(0, DeferringFinder())
import numpy, scipy.sparse, scipy.special
print("numpy.testing._private" in sys.modules, end=" ")
numpy.testing.assert_equal(1, 1)
print("numpy.testing._private" in sys.modules)
"""


def test_deferred_module_loads_only_when_used():
    assert run_python(USE_DEFERRED_MODULE).split() == ["False", "True"]
