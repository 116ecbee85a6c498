"""A study's description, and its protocol."""

import re
import shlex
import shutil
from datetime import date

import pytest
from markdown_it import MarkdownIt

from tests.helpers import enroll
from tsna_sdk import Description, Design, Experiment, InvalidInput, planning
from tsna_sdk.model.description import DATES
from tsna_sdk.report import protocol, write_description, write_protocol

MARKUP = 'a|b *c* <script>\n# "d" \\ é 村'


@pytest.fixture
def described_trial(create_trial):
    """A trial whose description has every field, with markup in each text."""
    trial = create_trial()
    fields = {name: "2027-03-01" if name in DATES else MARKUP for name in Description.model_fields}
    trial.describe(**fields | {"interventions": {"TREATMENT": MARKUP, "control": "nothing"}})
    return trial


@pytest.fixture(params=["protocol.md", "protocol.html"])
def protocol_html(request, described_trial, tmp_path):
    text = write_protocol(described_trial, tmp_path / request.param).read_text(encoding="utf-8")
    return MarkdownIt("commonmark").enable("table").render(text) if request.param.endswith(".md") else text


def test_protocol_marks_each_empty_field(create_trial):
    assert protocol(create_trial()).count("**Not yet given**") == len(Description.model_fields) + 1


def test_full_description_leaves_no_empty_item(protocol_html):
    assert "Not yet given" not in protocol_html


def test_protocol_escapes_markup_in_description(protocol_html):
    assert re.findall("<script|<em>|<h1", protocol_html) == ["<h1"]


def test_protocol_has_every_who_item(protocol_html):
    assert {int(number) for number in re.findall(r"WHO (\d+)", protocol_html)} == set(range(1, 25))


def test_description_round_trips_through_toml(described_trial, create_trial, tmp_path):
    fields = Description.read_toml(write_description(described_trial, tmp_path / "study.toml"))
    assert create_trial().describe(**fields) == described_trial.describe()


def test_unchanged_description_logs_no_event(create_trial):
    trial = create_trial()
    description, sequence = trial.describe(title="Maize"), trial.status().sequence
    assert trial.describe(title="Maize") == description
    assert trial.status().sequence == sequence


@pytest.fixture
def merged_trial(create_trial, tmp_path):
    """A trial whose description changed after enrollment began, both here and in a merged copy."""
    trial = create_trial()
    trial.describe(title="First", start=date(2027, 3, 1), interventions={"treatment": "a voucher"})
    enroll(trial, 2)
    shutil.copy(trial.path, tmp_path / "copy.tsna")
    with Experiment.open(tmp_path / "copy.tsna") as copy:
        copy.describe(title="Older", ethics="IRB 7")
    trial.describe(title="Second", start=None, interventions={"control": "nothing"})
    trial.merge(tmp_path / "copy.tsna")
    return trial


def test_merge_keeps_latest_value_of_each_field(merged_trial):
    interventions = {"treatment": "a voucher", "control": "nothing"}
    assert merged_trial.describe() == Description(title="Second", ethics="IRB 7", interventions=interventions)
    assert merged_trial.verify()


def test_protocol_lists_change_after_enrollment(merged_trial):
    assert "with 2 allocated: The description's title, interventions and start changed" in protocol(merged_trial)


def test_protocol_lists_change_made_while_site_enrolls(create_trial, tmp_path):
    trial = create_trial()
    trial.issue_site(tmp_path / "north.tsna", "north", slots=5)
    with Experiment.open(tmp_path / "north.tsna") as site:
        site.allocate("n1")
    trial.set_budget(60, reason="a grant")
    trial.merge(site.path)
    assert "with 1 allocated: The sample size was changed from 40" in protocol(trial)
    assert "60 subjects, changed from 40" in protocol(trial)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"titel": "x"}, "Did you mean title"),
        ({"start": "01/03/2027"}, "as in 2027-03-01"),
        ({"start": "2027-03-01", "end": "2026-03-01"}, "end must not be before start"),
        ({"interventions": {"placebo": "x"}}, "not an arm"),
        ({"interventions": "a voucher"}, "map each arm"),
        ({"question": {"a": 1}}, "must be text"),
    ],
)
def test_invalid_field_leaves_description_unchanged(create_trial, fields, message):
    trial = create_trial()
    with pytest.raises(InvalidInput, match=message):
        trial.describe(title="x", **fields)
    assert trial.describe() == Description()


@pytest.fixture(scope="module")
def plan():
    return planning.plan(planning.Normal(0, 150), planning.Normal(0, 90), power=0.8, gap=40, attrition=0.1)


@pytest.mark.slow
def test_protocol_has_assumptions_of_plan(plan, tmp_path):
    with Experiment.create(tmp_path / "a.tsna", plan.design) as trial:
        assert re.search("power of 0.8.*SDs of 150 and 90.*attrition of 0.1.*effect size of 40", protocol(trial))


@pytest.mark.slow
def test_resume_ignores_rationale_of_plan(plan, tmp_path):
    Experiment.create(tmp_path / "a.tsna", plan.design).close()
    with Experiment.create(tmp_path / "a.tsna", Design(budget=plan.budget), resume=True) as trial:
        assert trial.design.rationale == plan.design.rationale


def test_suggested_command_carries_assumptions_of_plan(run_cli):
    suggested_command = run_cli("plan", "--sd", 3, 1, "--budget", 100)[1].splitlines()[-1]
    assert run_cli(*shlex.split(suggested_command)[1:])[0] == 0
    assert "SDs of 3 and 1" in run_cli("protocol", "trial.tsna")[1]


def test_describe_command_combines_file_and_options(create_trial, run_cli, tmp_path):
    trial = create_trial()
    (tmp_path / "s.toml").write_text('Title = "Maize"\nstart = 2027-03-01\ninterventions.control = "none"', "utf-8-sig")
    options = "--from", "s.toml", "--intervention", "treatment=a=b", "--investigator", "A, Ely", "--investigator", "B"
    assert "investigators: A, Ely; B" in run_cli("describe", trial.path, *options)[1]
    assert trial.describe().interventions == {"treatment": "a=b", "control": "none"}


def test_describe_command_clears_field_with_empty_text(create_trial, run_cli):
    trial = create_trial()
    trial.describe(title="Maize")
    assert run_cli("describe", trial.path, "--title", "")[0] == 0
    assert trial.describe().title is None


def test_protocol_states_a_negative_margin_as_non_inferiority(create_trial):
    assert "worse by the non-inferiority margin of 2 or more" in protocol(create_trial(margin=-2))
