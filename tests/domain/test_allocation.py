"""Allocation of single subjects and rosters, and the pilot."""

import random
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from tests.helpers import draw_outcome, enroll, get_arm_initials, run_in_waves
from tsna_sdk import (
    AwaitingPilot,
    Candidate,
    DuplicateSubject,
    EnrollmentClosed,
    Experiment,
    InvalidInput,
    WrongStage,
    tables,
)
from tsna_sdk.report import protocol, write_report
from tsna_sdk.store.protocol import PAGE_SIZE

FROZEN_ARMS = {
    "field": "cttccttctcctcctttctctttttttctcttcccttttc",
    "paper": "cttccttctcctttttctttttttttttttttcttttttt",
    "balanced": "cttccttctcctccttcctcctttttcctcttcccctttc",
}


def record_outcomes(trial, allocations):
    trial.record_many({item.subject: draw_outcome(item.subject, item.arm) for item in allocations})


@pytest.mark.parametrize("method", FROZEN_ARMS)
def test_allocation_gives_frozen_arms(create_trial, method):
    trial = create_trial(method=method, seed=2025)
    enroll(trial, 40)
    assert get_arm_initials(trial) == FROZEN_ARMS[method]


@pytest.mark.parametrize("method", FROZEN_ARMS)
def test_reopening_after_every_call_gives_frozen_arms(create_trial, method):
    trial = create_trial(method=method, seed=2025)
    for _ in range(40):
        with Experiment.open(trial.path) as reopened:
            allocation = reopened.allocate()
        with Experiment.open(trial.path) as reopened:
            record_outcomes(reopened, [allocation])
    assert get_arm_initials(trial) == FROZEN_ARMS[method]


@pytest.mark.parametrize("method", FROZEN_ARMS)
@pytest.mark.parametrize(("budget", "fraction"), [(8, None), (9, 0.8), (11, None), (37, 0.3)])
def test_stages_have_their_exact_sizes(create_trial, method, budget, fraction):
    trial = create_trial(budget, seed=budget, method=method, pilot_fraction=fraction)
    pilot_size = trial.design.pilot_size
    stages = [allocation.stage for allocation in enroll(trial, budget)]
    assert stages == ["pilot"] * pilot_size + ["adaptive"] * (budget - pilot_size)
    assert get_arm_initials(trial)[:pilot_size].count("t") == pilot_size // 2
    assert trial.status().stage == "finished"
    with pytest.raises(EnrollmentClosed):
        trial.allocate()


@pytest.mark.slow
def test_recorded_probabilities_match_frequencies_over_seeds(create_trial):
    is_treated, probabilities = [], []
    for seed in range(150):
        with create_trial(12, seed=seed) as trial:
            run_in_waves(trial, range(12))
            is_treated.append([subject.arm == "treatment" for subject in trial.subjects()])
            probabilities.append([subject.probability for subject in trial.subjects()])
    assert np.mean(is_treated, 0) == approx(np.mean(probabilities, 0), abs=0.14)


def test_repeated_id_uses_one_slot(create_trial):
    trial = create_trial()
    first, repeated = trial.allocate(" plot-1 "), trial.allocate("plot-1")
    assert (first.subject, first.repeat) == ("plot-1", False)
    assert repeated == replace(first, repeat=True)
    assert trial.status().allocated == 1


@pytest.mark.parametrize(
    ("first", "second"), [("0101", "101.0"), ("Hélène", "HE\u0301LE\u0300NE"), ("12", "１２"), ("00", "0")]
)
def test_equivalent_ids_refer_to_one_subject(create_trial, first, second):
    trial = create_trial()
    trial.allocate(first)
    with pytest.raises(DuplicateSubject, match=first):
        trial.allocate(second)
    assert trial.record(second, 3).subject == first


@pytest.mark.parametrize("subject", ["", "  ", "a\x1b[31m", "x" * 200, float("nan"), True, ["a"], "a\ud800"])
def test_allocate_rejects_invalid_id(create_trial, subject):
    with pytest.raises(InvalidInput):
        create_trial().allocate(subject)


def test_omitted_id_is_next_unused_number(create_trial):
    trial = create_trial()
    ids = [trial.allocate(subject).subject for subject in (None, "03", None, np.int64(9))]
    assert ids == ["1", "03", "4", "9"]


def test_id_pattern_shapes_generated_ids_and_ignores_case(create_trial):
    trial = create_trial(id_pattern="P-###")
    assert (trial.allocate().subject, trial.allocate("p-017").subject) == ("P-001", "p-017")


@pytest.mark.parametrize(
    "call",
    [
        lambda trial: trial.allocate("3"),
        lambda trial: trial.allocate_roster([Candidate("P-12")]),
        lambda trial: trial.amend("P-001", id="P-0001", reason="typo"),
    ],
    ids=["allocate", "allocate_roster", "amend"],
)
def test_id_pattern_rejects_mismatched_id(create_trial, call):
    trial = create_trial(id_pattern="P-###")
    trial.allocate()
    with pytest.raises(InvalidInput, match="P-###"):
        call(trial)
    assert [subject.subject for subject in trial.subjects()] == ["P-001"]


def test_id_pattern_rejects_whole_imported_roster(create_trial, write_csv):
    trial = create_trial(id_pattern="P-###")
    with pytest.raises(InvalidInput, match="P-###"):
        tables.import_roster(trial, write_csv("id / P-002 / P-OO3"))
    assert trial.status().allocated == 0


@pytest.mark.parametrize(
    ("existing_ids", "usual_ids", "unusual_ids"),
    [
        ("P-001 P-002 P-003", "P-104 p-999", "3 412.5 P-04 P-0004 O-004 P004 P-OO4"),
        ("8 9 10", "11 100", "x 10452 4.5"),
        ("Ann Bob Cy", "Dee", "12"),
        ("KE/1 UG/2 KE/3", "TZ/10", "KE3"),
        ("x7Fq 3ab9 Q22z a1b2", "9z9", ""),
    ],
)
def test_why_unusual_id_compares_with_existing_ids(create_trial, existing_ids, usual_ids, unusual_ids):
    trial = create_trial()
    trial.allocate_roster(existing_ids.split())
    flagged_ids = [subject for subject in f"{usual_ids} {unusual_ids}".split() if trial.why_unusual_id(subject)]
    assert flagged_ids == unusual_ids.split()


@pytest.fixture
def waiting_trial(create_trial):
    """A trial whose pilot of 8 lacks the outcomes of subjects 7 and 8."""
    trial = create_trial(20, pilot_fraction=0.4)
    record_outcomes(trial, enroll(trial, 8, None)[:6])
    return trial


def test_allocate_waits_for_pilot_outcomes(waiting_trial):
    with pytest.raises(AwaitingPilot, match=r"2 outcomes.*Record.*close_pilot.*extend_pilot"):
        waiting_trial.allocate()
    assert (waiting_trial.status().stage, waiting_trial.status().pi_hat) == ("waiting", None)


def test_late_outcomes_do_not_change_pi_hat_of_closed_pilot(waiting_trial):
    waiting_trial.close_pilot(reason="rains")
    pi_hat = waiting_trial.status().pi_hat
    waiting_trial.record(7, 900)
    assert waiting_trial.allocate().probability == pi_hat != 0.5
    waiting_trial.record(8, 800)
    assert waiting_trial.status().pi_hat == pi_hat


def test_late_pilot_outcomes_count_in_result(waiting_trial):
    waiting_trial.close_pilot(reason="rains")
    waiting_trial.record_many({7: 900, 8: 800})
    result = waiting_trial.finish(reason="done")
    assert sum(mean * result.counts[arm] for arm, mean in result.means.items()) > 1_700


def test_close_pilot_rejects_finished_trial(waiting_trial):
    waiting_trial.finish(reason="done")
    with pytest.raises(WrongStage):
        waiting_trial.close_pilot(reason="late")


def test_extended_pilot_closes_on_any_of_its_subjects(create_trial):
    trial = create_trial(20, pilot_fraction=0.2, method="paper")
    allocations = [trial.allocate(extend_pilot=True) for _ in range(10)]
    assert {(allocation.stage, allocation.probability) for allocation in allocations} == {("pilot", 0.5)}
    record_outcomes(trial, allocations[3:])
    status = trial.status()
    assert status.pi_hat == approx(min(1, (status.w_hat * 20 - status.arms["treatment"].allocated) / 10))


def test_pilot_correction_changes_pi_hat_until_first_adaptive_draw(create_trial):
    reference, trial = create_trial(), create_trial()
    enroll(reference, 12)
    first, *_ = enroll(trial, 12, lambda subject, arm: 5_000 if subject == "1" else draw_outcome(subject, arm))
    assert trial.status().pi_hat != approx(reference.status().pi_hat)
    assert "5,000" in trial.status().explanation
    trial.correct("1", draw_outcome("1", first.arm), reason="typo")
    assert trial.allocate() == reference.allocate()
    trial.correct("1", 7_000, reason="second typo")
    assert trial.status().pi_hat == reference.status().pi_hat


def test_status_shows_residual_sds_behind_w_hat(create_trial, run_cli):
    trial = create_trial(baseline="x")
    wave = trial.allocate_roster(Candidate(index, baseline=index) for index in range(40))
    trial.record_many({item.subject: 10 * int(item.subject) + draw_outcome(item.subject, item.arm) for item in wave})
    treated_sd, control_sd = trial.status().pilot_sds.values()
    assert trial.status().w_hat == approx(treated_sd / (treated_sd + control_sd))
    assert "residual SDs" in run_cli("status", trial.path)[1]


@pytest.mark.parametrize("fields", [{"binary": True}, {"method": "balanced"}])
def test_fixed_shares_do_not_wait_for_pilot(create_trial, fields):
    trial = create_trial(**fields)
    assert {allocation.probability for allocation in trial.allocate_roster(range(50))} == {0.5}
    assert (trial.status().stage, get_arm_initials(trial).count("t")) == ("follow_up", 20)


def test_balanced_trial_output_never_mentions_pilot(tmp_path, run_cli):
    commands = [
        ("new", "--budget", 40, "--method", "balanced"),
        ("status",),
        ("allocate", *range(20)),
        ("status",),
        ("log",),
    ]
    outputs = [run_cli(name, "t.tsna", *arguments)[1] for name, *arguments in commands]
    with Experiment.open(tmp_path / "t.tsna") as trial:
        outputs += [str(trial.status()), protocol(trial), write_report(trial, "r.html").read_text(encoding="utf-8")]
    assert not re.findall(r"(?i).{0,30}(?:pilot|π̂|pi_hat|adaptive(?! Exp))", " ".join(outputs))


ROSTER = [f"hh-{index}" for index in range(60)]


def test_roster_sample_is_independent_of_roster_order(create_trial):
    shuffled = random.Random(1).sample(ROSTER, len(ROSTER))
    assert set(create_trial().allocate_roster(ROSTER)) == set(create_trial().allocate_roster(shuffled))


def test_roster_sample_depends_on_seed(create_trial):
    first, second = ({item.subject for item in create_trial(seed=seed).allocate_roster(ROSTER)} for seed in (1, 2))
    assert len(first) == 12
    assert first not in (second, set(ROSTER[:12]))


def test_repeated_roster_returns_same_allocations(create_trial):
    trial = create_trial()
    pilot = trial.allocate_roster(ROSTER)
    assert trial.allocate_roster(ROSTER) == [replace(allocation, repeat=True) for allocation in pilot]


@pytest.mark.parametrize("roster", [["a", "b", "A"], ["a", ""], "abc"])
def test_invalid_roster_allocates_no_subject(create_trial, roster):
    trial = create_trial()
    with pytest.raises((DuplicateSubject, InvalidInput)):
        trial.allocate_roster(roster)
    assert trial.status().allocated == 0


@pytest.mark.parametrize("count", [0, -1, 2.5, True, "9"])
def test_allocate_roster_rejects_invalid_count(create_trial, count):
    with pytest.raises(InvalidInput, match="count"):
        create_trial().allocate_roster(range(9), count=count)


def read_schema(trial):
    with closing(sqlite3.connect(trial.path)) as connection:
        return sorted(connection.execute("SELECT type, name, sql FROM sqlite_master"))


def test_large_roster_restores_indexes_that_it_drops(create_trial):
    trial = create_trial(3 * PAGE_SIZE, method="balanced")
    initial_schema = read_schema(trial)
    assert len(trial.allocate_roster(range(2 * PAGE_SIZE))) == 2 * PAGE_SIZE
    assert read_schema(trial) == initial_schema
    with Experiment.open(trial.path) as reopened:
        assert reopened.allocate(7).repeat
        assert reopened.verify()


def test_interrupted_large_roster_rolls_back(create_trial):
    def interrupt_after_first_page(completed_count, total_count):
        if completed_count >= PAGE_SIZE:
            raise KeyboardInterrupt

    trial = create_trial(3 * PAGE_SIZE, method="balanced")
    initial_schema = read_schema(trial)
    with pytest.raises(KeyboardInterrupt):
        trial.allocate_roster(range(2 * PAGE_SIZE), progress=interrupt_after_first_page)
    assert read_schema(trial) == initial_schema
    assert trial.status().allocated == 0
