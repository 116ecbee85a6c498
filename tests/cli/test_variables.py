"""The options that describe outcomes and baselines, `amend-design`, and `import --baselines`."""

from pathlib import Path

import pytest

from tsna_sdk import Covariate, Design, Experiment, Outcome


@pytest.fixture
def run(run_cli):
    """Run a command on t.tsna, given its words, and return its output and errors together."""

    def run_on_trial(command, words):
        return "".join(run_cli(command, "t.tsna", *words.split())[1:])

    return run_on_trial


def read_design():
    with Experiment.open("t.tsna") as trial:
        return trial.design


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--goal minimize --minimum -5", {"goal": "minimize", "minimum": -5}),
        (
            "--outcome y --outcome fell --goal fell=minimize --type fell=binary",
            {"outcome": ["y", Outcome("fell", "minimize", binary=True)]},
        ),
        (
            "--outcome y --lag y0 --unit kg --minimum y0=0",
            {"outcome": Outcome("y", unit="kg", baseline="y0"), "baseline": Covariate("y0", minimum=0)},
        ),
        (
            "--outcome y --outcome a --outcome b --index-of a,b",
            {"outcome": [Outcome("y", components=["a", "b"], aggregate="index"), "a", "b"]},
        ),
        (
            "--clustered --baseline sex --categories sex=f,m --per-member sex --subgroup sex",
            {"clustered": True, "baseline": Covariate("sex", None, ["f", "m"], per_member=True), "subgroups": "sex"},
        ),
        ("--strata area=n,s --strata sex=f,m", {"strata": {"area": ["n", "s"], "sex": ["f", "m"]}}),
        ("--factor seed=a,b --factor loan=c,d", {"factors": {"seed": ["a", "b"], "loan": ["c", "d"]}}),
        ("--cost treatment=4 --cost control=1 --funds 90", {"cost": {"treatment": 4, "control": 1}, "funds": 90}),
    ],
)
def test_new_declares_variables(run, words, expected):
    run("new", f"--budget 40 {words}")
    assert read_design().model_dump() == Design(budget=40, **expected).model_dump()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--goal z=minimize", "must name a declared outcome"),
        ("--goal minimize --goal maximize", "given twice"),
        ("--type count", "continuous or binary"),
    ],
)
def test_new_rejects_invalid_description(run, words, message):
    assert message in run("new", f"--budget 40 {words}")


def test_option_overrides_goal_in_design_file(run):
    Path("design.toml").write_text('budget = 40\ngoal = "minimize"', encoding="utf-8")
    run("new", "--from design.toml --goal maximize")
    assert read_design().goal == "maximize"


def test_amend_design_reads_file(run):
    run("new", "--budget 40 --outcome y --outcome fell")
    text = 'subgroups = ["sex"]\nbaseline = "sex"\n[[outcome]]\nname = "fell"\ngoal = "minimize"'
    Path("changes.toml").write_text(text, encoding="utf-8")
    run("amend-design", "--from changes.toml --reason late")
    outcomes = ["y", Outcome("fell", "minimize")]
    assert read_design() == Design(budget=40, outcome=outcomes, baseline="sex", subgroups="sex")


def test_amend_design_rejects_other_field(run):
    run("new", "--budget 40")
    Path("changes.toml").write_text("budget = 60", encoding="utf-8")
    assert "got 'budget'" in run("amend-design", "--from changes.toml --reason late")


def test_import_records_added_baseline(run):
    run("new", "--budget 40")
    run("allocate", "plot-1")
    run("amend-design", "--baseline kg --minimum kg=0 --reason late")
    Path("baseline.csv").write_text("id,kg\nplot-1,380\n", encoding="utf-8")
    assert "Imported baselines: 1 new" in run("import", "baseline.csv --baselines")


def test_allocate_rejects_undeclared_category(run):
    run("new", "--budget 40 --baseline sex --categories sex=f,m")
    assert "must be one of: f, m" in run("allocate", "plot-1 --baseline female")
