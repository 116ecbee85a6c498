"""Commands on trials with several arms, outcomes or baselines, or with clusters."""

import json
from pathlib import Path

import pytest

from tests.studies import draw_noise
from tsna_sdk import Candidate, Experiment

NEW_THREE_ARM_TRIAL = "new t.tsna --from d.toml --strata-from r.csv school --control none --keep-control --margin b=2"


def remove_quotes(text):
    """Remove the quotes that a suggested command has around commas and equals signs on Windows."""
    return text.replace('"', "").replace("'", "")


@pytest.fixture
def design_files(tmp_path):
    design = 'budget = 90\ntreatment = ["a", "b"]\nkeep_control = false\nearly_stop = true'
    (tmp_path / "d.toml").write_text(design, "utf-8")
    (tmp_path / "r.csv").write_text("id,school\n" + "".join(f"p{n},s{n % 3}\n" for n in range(90)), "utf-8")


@pytest.fixture
def clustered_trial(run_line):
    variables = "--outcome income --outcome debt --baseline size --baseline zone"
    run_line(f"new t.tsna --budget 20 --clustered {variables} --seed 1")
    run_line("allocate t.tsna Kolda --baseline size=4 --baseline zone=dry --member h1 --member h2")


@pytest.fixture
def mixed_outcome_trial(run_line, tmp_path):
    (tmp_path / "d.toml").write_text('budget = 20\noutcome = ["income", {name = "saves", binary = true}]', "utf-8")
    run_line("new t.tsna --from d.toml --seed 1")
    run_line("allocate t.tsna a")


def test_new_summarizes_design_from_file_roster_and_options(run_line, design_files):
    assert "a and b against none, 90 subjects, in 3 strata" in run_line(NEW_THREE_ARM_TRIAL)


def test_new_options_override_design_file(run_line, design_files):
    run_line(NEW_THREE_ARM_TRIAL)
    with Experiment.open("t.tsna") as trial:
        assert (trial.design.keep_control, trial.design.early_stop, trial.design.margins) == (True, True, (0, 2))


def test_new_requires_budget(run_line):
    assert "--budget" in run_line("new u.tsna", 2)


def test_allocate_count_limits_wave(run_line, design_files):
    run_line(f"{NEW_THREE_ARM_TRIAL} --seed 1")
    output = run_line("allocate t.tsna --roster r.csv --count 7")
    assert "Allocated 7 subjects. 83 subjects wait for a later wave" in output


def test_status_shows_shares_of_three_arms(run_line, design_files):
    run_line(NEW_THREE_ARM_TRIAL)
    assert "Share" in run_line("status t.tsna")


@pytest.mark.parametrize(
    ("line", "expected_advice"),
    [
        ("allocate t.tsna Sedhiou --baseline 4", "NAME=VALUE"),
        ("allocate t.tsna Sedhiou --baseline size=-999", "--accept -999"),
        ("record t.tsna Kolda 5", "--member"),
        ("status t.tsna --outcome debt", "--interim"),
    ],
)
def test_incomplete_command_names_missing_option(run_line, clustered_trial, line, expected_advice):
    assert expected_advice in run_line(line, 1)


def test_record_names_member_and_outcome(run_line, clustered_trial):
    assert "Recorded 5 for h1 in Kolda (debt)" in run_line("record t.tsna Kolda 5 --member h1 --outcome debt")


def test_correct_names_member_and_outcome(run_line, clustered_trial):
    run_line("record t.tsna Kolda 5 --member h1 --outcome debt")
    output = run_line("correct t.tsna Kolda 6 --member h1 --outcome debt --reason typo")
    assert "Corrected h1 in Kolda (debt) to 6" in output


def test_import_maps_outcome_to_column(run_line, clustered_trial):
    Path("e.csv").write_text("village,hh,cash\nKolda,h1,10\n", "utf-8")
    assert "1 new" in run_line("import t.tsna e.csv --outcome income=cash")


def test_missing_cluster_keeps_observed_members(run_line, clustered_trial):
    run_line("record t.tsna Kolda 10 --member h1")
    run_line("record t.tsna Kolda 5 --member h1 --outcome debt")
    assert "No member of Kolda is pending now" in run_line("missing t.tsna Kolda --reason moved")
    assert "Members: 1 observed, 1 missing, 0 pending debt: 1 observed" in run_line("status t.tsna")


def test_interim_json_includes_secondary_outcomes(run_line, clustered_trial):
    run_line("record t.tsna Kolda 5 --member h1 --outcome debt")
    assert "debt" in json.loads(run_line("status t.tsna --interim --json"))["others"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "scenario", ["--sd 2 1 1 --no-keep-control --waves 3", "--rate 0.2 0.3 --cluster-size 20 --icc 0.05"]
)
def test_plan_command_creates_planned_design(run_line, scenario):
    plan = json.loads(run_line(f"plan {scenario} --budget 90 --json"))
    run_line(plan["command"].removeprefix("tsna "))
    with Experiment.open("trial.tsna") as trial:
        assert trial.design.model_dump(mode="json") == plan["design"]


@pytest.mark.slow
def test_simulate_omits_paper_method_for_three_arms(run_line):
    output = run_line("simulate --sd 1 1 1 --budget 90 --replications 200")
    assert "balanced" in output
    assert "paper" not in output


@pytest.mark.parametrize(
    "options", ["--strata-share 0.2", "--stratum school", "--attrition 10 --icc 0.1 --cluster-size 9"]
)
def test_plan_rejects_option_that_it_would_ignore(run_line, options):
    assert run_line(f"plan --sd 1 1 --budget 100 {options}", 1).startswith("Error: ")


@pytest.mark.slow
def test_plan_infers_binary_outcome_from_models(run_line):
    assert "--binary" in run_line("plan --models bernoulli:0.3 bernoulli:0.2 --budget 100")


@pytest.mark.slow
def test_plan_keeps_and_reports_stratum_with_one_arm(run_cli, write_csv):
    rows = " / ".join(f"{number % 2},{number % 7},{'ab'[number // 20]}" for number in range(40))
    path = write_csv(f"arm,outcome,school / {rows} / 1,3,lonely")
    exit_code, output, errors = run_cli("plan", "--data", path, "--stratum", "school", "--budget", 8)
    assert exit_code == 0
    assert "--strata a,b,lonely" in remove_quotes(output)
    assert "lonely" in errors


def test_missing_with_unknown_id_changes_nothing(create_trial, run_cli):
    trial = create_trial()
    trial.allocate_roster(["a", "b"])
    assert "'x'" in run_cli("missing", trial.path, "a", "x", "b", "--reason", "absent")[2]
    assert trial.status().pending == 2


def test_missing_marks_several_ids(create_trial, run_cli):
    trial = create_trial()
    trial.allocate_roster(["a", "b", "c"])
    assert run_cli("missing", trial.path, "a", "b", "c", "--reason", "absent")[0] == 0
    assert trial.status().pending == 0


def test_exclude_reports_progress_before_error(create_trial, run_cli):
    trial = create_trial()
    trial.allocate("a")
    assert "Done: y. Not done: a, z" in run_cli("exclude", trial.path, "y", "a", "z", "--reason", "too young")[2]


def test_record_rejects_yes_for_numeric_outcome(run_line, mixed_outcome_trial):
    assert "give this as the outcome saves" in run_line("record t.tsna a yes", 1)


def test_correct_rejects_no_for_numeric_outcome(run_line, mixed_outcome_trial):
    run_line("record t.tsna a 110")
    assert "income must be a number" in run_line("correct t.tsna a no --reason misheard", 1)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [("110", "Recorded 110 for a (income)"), ("yes --outcome saves", "Recorded 1 for a (saves)")],
)
def test_record_names_outcome_among_several(run_line, mixed_outcome_trial, arguments, expected):
    assert expected in run_line(f"record t.tsna a {arguments}")


def test_correct_reports_previous_value(run_line, mixed_outcome_trial):
    run_line("record t.tsna a 110")
    assert "Corrected a (income) to 0. It was 110." in run_line("correct t.tsna a 0 --reason misheard")


def test_import_rejects_column_without_outcome_name(run_line, mixed_outcome_trial):
    Path("e.csv").write_text("id,savings\na,yes\n", "utf-8")
    errors = remove_quotes(run_line("import t.tsna e.csv --outcome savings", 1))
    assert "--outcome NAME=savings: income, saves" in errors


def test_missing_batch_triggers_one_interim_analysis(run_cli, create_trial):
    trial = create_trial(budget=200, method="balanced", early_stop=True)
    trial.allocate_roster(range(160), count=160)
    subject_ids = [subject.subject for subject in trial.subjects()]
    absent_ids = subject_ids[::10]
    trial.record_many({subject: draw_noise(subject) for subject in subject_ids if subject not in absent_ids})
    run_cli("missing", trial.path, *absent_ids, "--reason", "absent")
    assert sum(event.type in ("enrollment_continued", "enrollment_stopped") for event in trial.events()) == 1


@pytest.mark.parametrize(
    ("category", "expected"), [("Femal", "beside 'female'"), ("Female", "Amended"), ("other", "Amended")]
)
def test_amend_rejects_only_misspelled_category(run_cli, create_trial, category, expected):
    trial = create_trial(baseline="gender")
    trial.allocate_roster(Candidate(n, None, {"gender": ["female", "male"][n % 2]}) for n in range(12))
    _, output, errors = run_cli("amend", trial.path, 1, "--reason", "typo", "--baseline", category)
    assert expected in output + errors


@pytest.fixture
def partly_observed_trial(create_trial):
    trial = create_trial(budget=100, method="balanced")
    trial.allocate_roster(range(60))
    trial.record_many({number: 400 + number for number in range(49, 60)})
    return trial


def test_missing_names_retracted_value_in_long_list(run_cli, partly_observed_trial):
    output = run_cli("missing", partly_observed_trial.path, *range(50), "--reason", "absent")[1]
    assert "retracted its outcome of 449" in output


def test_correct_warns_of_outlier(run_cli, partly_observed_trial):
    assert "far outside" in run_cli("correct", partly_observed_trial.path, 55, 45500, "--reason", "typo")[1]


def test_advice_to_extend_pilot_includes_count(run_cli, create_trial):
    trial = create_trial()
    trial.allocate_roster(range(40))
    assert "--count N --out LIST.csv --extend-pilot" in run_cli("status", trial.path)[1]


@pytest.mark.parametrize("early_stop", [True, False])
def test_advice_names_default_wave_only_with_early_stopping(run_cli, create_trial, early_stop):
    trial = create_trial(budget=200, method="balanced", early_stop=early_stop)
    trial.allocate_roster(range(20))
    assert ("a quarter of the budget at a time" in run_cli("status", trial.path)[1]) == early_stop
