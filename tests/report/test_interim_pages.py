"""The closed and open reports of a planned interim analysis, and what the protocol and the final report say of it."""

import pytest

from tests.monitored_trials import MONITORED, advance_trial, draw_value, read_closed_report, read_page_text
from tests.twin_trials import remove_volatile_text
from tsna_sdk import Design, Experiment, WrongStage, report
from tsna_sdk.application.closed_reader import ClosedReader
from tsna_sdk.experiment.access import query_trial


def get_codes(trial):
    return query_trial(trial, lambda reader: ClosedReader(reader).arm_codes)


@pytest.fixture
def trial(create_trial):
    """A trial whose first analysis crossed the boundary, with one adverse event before it."""
    trial = create_trial(**MONITORED, treatment="aspirin")
    advance_trial(trial, 40, effect=2)
    trial.record_adverse_event(next(row.subject for row in trial.subjects() if row.arm == "aspirin"), term="bleeding")
    trial.run_interim_analysis()
    return trial


def test_code_of_control_depends_on_seed(create_trial):
    assert {get_codes(create_trial(**MONITORED, seed=seed))["control"] for seed in range(6)} == {"A", "B"}


def test_closed_report_names_no_arm(trial, tmp_path):
    text = read_closed_report(trial, tmp_path)
    assert [name for name in trial.design.arms if name in text] == []


def test_closed_report_gives_boundary_and_better_arm(trial, tmp_path):
    expected = f"±2.963 A - B {'-' * (get_codes(trial)['aspirin'] == 'B')}"
    assert expected in read_closed_report(trial, tmp_path)


def test_closed_report_has_harms_by_code(trial, tmp_path):
    cells = ["1 (5.0%) 1", "0 0"][:: 1 if get_codes(trial)["aspirin"] == "A" else -1]
    assert f"bleeding {' '.join(cells)}" in read_closed_report(trial, tmp_path)


@pytest.mark.parametrize(("effect", "margin"), [(2, 0), (0.1, 0), (-0.3, -0.2)])
def test_closed_report_is_same_whichever_code_is_treatment(tmp_path, effect, margin):
    """Two trials have equal outcomes under each letter, and opposite arms."""

    def write_report(seed):
        (directory := tmp_path / str(seed)).mkdir()
        with Experiment.create(directory / "t.tsna", Design(**MONITORED, margin=margin), seed=seed) as trial:
            codes = get_codes(trial)
            arms = {str(number): list(codes)[number % 2] for number in range(40)}
            trial.record_allocations(arms, reason="a test")
            trial.record_many(
                {name: draw_value(name, codes[arm]) + effect * (codes[arm] == "A") for name, arm in arms.items()}
            )
            trial.run_interim_analysis()
            return codes["control"], remove_volatile_text(read_closed_report(trial, directory))

    reports = dict(map(write_report, range(4)))
    assert reports["A"] == reports["B"]


def test_closed_report_ignores_later_data(trial, tmp_path):
    before = read_closed_report(trial, tmp_path)
    advance_trial(trial, 45)
    trial.record_adverse_event("2", term="rash")
    assert read_closed_report(trial, tmp_path) == before


def test_closed_report_keeps_only_conclusion_after_withdrawal(trial, tmp_path):
    trial.withdraw("3", reason="moved away")
    assert "±2.963 A - B - crossed" in read_closed_report(trial, tmp_path)


def test_closed_report_of_several_treatments_identifies_control(create_trial, tmp_path):
    trial = create_trial(**MONITORED, treatment=["low", "high"])
    advance_trial(trial, 40)
    trial.run_interim_analysis()
    assert f"compared with the control, {get_codes(trial)['control']}." in read_closed_report(trial, tmp_path)


def test_closed_report_requires_analysis(create_trial, tmp_path):
    with pytest.raises(WrongStage, match="is due at 40"):
        report.write_closed_report(create_trial(**MONITORED), tmp_path / "closed.html")


def test_key_decodes_arms(trial, tmp_path):
    assert f"{get_codes(trial)['aspirin']}: aspirin\n" in report.write_arm_key(trial, tmp_path / "key.txt").read_text(
        "utf-8"
    )


def test_key_is_logged(trial, tmp_path):
    report.write_arm_key(trial, tmp_path / "key.txt")
    assert "wrote the key" in str(trial.last_saved())


def test_open_report_pools_harms(trial, tmp_path):
    assert "bleeding 1 (2.5%) 1" in read_page_text(report.write_open_report(trial, tmp_path / "open.html"))


def test_open_report_without_looks_names_no_sealed_site(create_trial, tmp_path):
    text = read_page_text(report.write_open_report(create_trial(), tmp_path / "open.html"))
    assert "because only the monitoring committee may compare them" in text


def test_protocol_states_boundaries(trial):
    assert "2.963 and 2.359, and 2.014 at the end" in report.protocol(trial).replace("\\", "")


def test_protocol_without_looks_has_no_committee(create_trial):
    assert "monitoring committee" not in report.protocol(create_trial())


@pytest.mark.parametrize("is_finished", [False, True])
def test_only_final_report_gives_interim_result(trial, tmp_path, is_finished):
    if is_finished:
        trial.close_enrollment(reason="the committee's advice")
    text = read_page_text(report.write_report(trial, tmp_path / "report.html"))
    assert ("aspirin crossed the boundary for benefit" in text) == is_finished


def test_report_states_skipped_look_and_raised_size(create_trial, tmp_path):
    trial = create_trial(**MONITORED)
    advance_trial(trial, 62)
    trial.run_interim_analysis()
    trial.set_budget(90, reason="more funding")
    text = read_page_text(report.write_open_report(trial, tmp_path / "open.html"))
    assert "1 of 2. Skipped, because a later one was due: number 1. The sample size was raised after" in text


@pytest.mark.parametrize("treatment", ["drug", ["low", "high"]])
def test_blinded_output_does_not_depend_on_crossing(tmp_path, run_cli, monkeypatch, treatment):
    """The twins have the same outcomes, which follow the first twin's arms."""
    design, outcomes = Design(**MONITORED, treatment=treatment, blinded=True), {}

    def run_twin(seed):
        (directory := tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(directory)
        with Experiment.create("home.tsna", design, seed=seed) as home:
            home.issue_site("north.tsna", "north", slots=42)
            arms = {kit.number: kit.arm for kit in home.kits()}
            with Experiment.open("north.tsna") as site:
                for name in map(str, range(42)):
                    arm = arms[site.allocate(name).kit]
                    outcomes.setdefault(name, draw_value(name, arm, effect=5))
                site.record_many(outcomes)
            home.merge("north.tsna")
        commands = [("monitor", "out", "--json"), ("status", "--json"), ("log", "--json"), ("protocol",), ("verify",)]
        output = [run_cli(command, "home.tsna", *options) for command, *options in commands]
        open_text = remove_volatile_text(f"{output} {read_page_text(directory / 'out/open.html')}")
        return "crossed, in favor" in read_page_text(directory / "out/closed.html"), open_text

    open_texts = dict(map(run_twin, (1, 2)))
    assert open_texts[True] == open_texts[False]
