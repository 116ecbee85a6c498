"""The manual's examples run, its links resolve, and the reference is up to date."""

import re
import runpy
import shlex
import shutil
import sys

import pytest

from tests import reference
from tests.helpers import ROOT

PATHS = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = {path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8") for path in PATHS}
# A page that continues the tutorial needs the trial that these commands produce, and none of the other output.
TUTORIAL_SETUP = r"(?m)^(?:tsna (?:new|allocate|import)|python3) .*"


def find_code_blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


@pytest.fixture
def run_script(tmp_path, monkeypatch, capsys, seed_examples):
    """Run a Python script in this process, with small simulations, and return its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    # The examples need only run. tests/planning checks the figures.
    monkeypatch.setattr("tsna_sdk.planning.evaluation.MAX_REPLICATIONS", 1_000)

    def run(path, *arguments):
        monkeypatch.setattr(sys, "argv", [str(path), *arguments])
        runpy.run_path(str(path), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("page", [page for page in PAGES if find_code_blocks(page)])
def test_docs_examples_run(page, run_cli, run_script, tmp_path):
    for directory in ("examples", "tui/tsna_tui/data"):
        shutil.copytree(ROOT / directory, tmp_path / directory)
    blocks = find_code_blocks(page)
    if "examples continue the [tutorial]" in PAGES[page]:
        blocks.insert(0, ("sh", "\n".join(re.findall(TUTORIAL_SETUP, PAGES["docs/tutorial.md"]))))
    for language, code in blocks:
        if language == "python":
            (tmp_path / "example.py").write_text(code, encoding="utf-8")
            run_script(tmp_path / "example.py")
            continue
        for program, *arguments in map(shlex.split, code.splitlines()):
            if program == "python3":
                run_script(*arguments)
            else:
                status, _, errors = run_cli(*arguments)
                assert (status, errors) == (0, ""), arguments


@pytest.mark.parametrize(
    "script", ["collect", "two_waves", "handlers", "outbox", "round_trip", "three_arms", "villages", "plan_a_trial"]
)
def test_example_script_runs(script, run_script):
    output = run_script(ROOT / f"examples/{script}.py")
    assert {"plan_a_trial": "Budget:", "outbox": "30 texts"}.get(script, "Choose") in output


def test_collect_example_resumes_without_changes(run_script):
    first_output = run_script(ROOT / "examples/collect.py")
    assert run_script(ROOT / "examples/collect.py") == first_output


def test_reference_is_up_to_date():
    stale = [
        page for page, text in reference.build_pages().items() if f"\n{text}\n" not in PAGES[f"docs/reference/{page}"]
    ]
    assert not stale, "Run: python -m tests.reference"


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (ROOT / page).parent / path if path else ROOT / page
        headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
        assert target.exists()
        if anchor:
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
