"""What a status, a protocol or a report must not reveal."""

import json
import re
from hashlib import sha256

import pytest

from tests.helpers import draw_outcome, enroll
from tests.report.helpers import list_absent, render_page, render_report
from tsna_sdk.report import protocol, write_protocol, write_report
from tsna_sdk.tables import export


@pytest.fixture(params=["field", "balanced"])
def binary_trial(request, create_trial):
    """An unfinished trial in which only the treatment has events."""
    trial = create_trial(binary=True, method=request.param)
    enroll(trial, 30, lambda subject, arm: arm == "treatment" and int(subject) % 2)
    return trial


def test_unfinished_binary_status_has_pooled_variance(binary_trial):
    event_count = sum(subject.outcome for subject in binary_trial.subjects())
    pooled_variance = event_count * (30 - event_count) / (30 * 29)
    assert [arm.variance for arm in binary_trial.status().arms.values()] == pytest.approx([pooled_variance] * 2)


def test_unfinished_binary_status_has_no_estimated_share(binary_trial):
    status = binary_trial.status()
    assert (status.w_hat, status.w_hat_so_far) == (0.5, None)


def test_unfinished_binary_trajectory_has_equal_sds(binary_trial):
    assert all(len(set(point.sds)) == 1 for point in binary_trial.trajectory())


def test_unfinished_binary_status_command_shows_pooled_sd(binary_trial, run_cli):
    assert "Pooled SD" in run_cli("status", binary_trial.path)[1]


def test_unfinished_binary_report_has_no_sd_by_arm(binary_trial, tmp_path):
    assert "<th>SD</th>" not in render_report(binary_trial, tmp_path)


def test_finished_binary_trial_shows_variance_by_arm(binary_trial, tmp_path):
    binary_trial.finish(reason="over")
    assert binary_trial.status().arms["control"].variance == 0
    assert "Events (%)" in render_report(binary_trial, tmp_path)


@pytest.fixture
def corrected_trial(create_trial):
    """A finished trial whose reasons and notes contain ids and a withdrawn value."""
    trial = create_trial()
    names = [f"Villager {letter}" for letter in "ABCDEFGHIJKL"]
    trial.allocate_roster(names)
    trial.record_many({name: 10 + index for index, name in enumerate(names)} | {"Villager A": 98765})
    trial.allocate("Newcomer")
    trial.mark_missing("Villager A", reason="98765 was made up")
    trial.mark_missing("Newcomer", reason="moved away")
    trial.mark_missing("Villager C", reason="the son of Villager C/Villager E’s nephew objected")
    trial.mark_missing("Villager F", reason="F_the_villager died")
    trial.correct("Villager B", 12, reason="Villager B was weighed again")
    trial.add_note("Villager D was ill")
    trial.finish(reason="the season is over")
    return trial


def test_report_omits_ids_and_withdrawn_values(corrected_trial, tmp_path):
    assert not re.search("(?i)Villager|Newcomer|98,?765|pilot measured", render_report(corrected_trial, tmp_path))


def test_report_counts_corrections_and_quotes_safe_reasons(corrected_trial, tmp_path):
    parts = ["Outcomes withdrawn", "Outcomes corrected", "moved away (1)", "another reason (3)", "season is over"]
    assert list_absent(parts, render_report(corrected_trial, tmp_path)) == []


def test_report_with_details_lists_corrections(corrected_trial, tmp_path):
    assert "marked Villager A missing, withdrawing 98765" in render_report(corrected_trial, tmp_path, details=True)


@pytest.mark.parametrize(("seed", "is_disclosed"), [(None, False), (7, True), ("ab" * 32, True)])
def test_documents_disclose_seed_chosen_by_hand(create_trial, tmp_path, seed, is_disclosed):
    trial = create_trial(seed=seed)
    assert ("chosen by hand" in protocol(trial)) == is_disclosed
    assert ("chosen by hand" in render_report(trial, tmp_path)) == is_disclosed


@pytest.mark.parametrize(
    ("write", "name"), [(export, "a.csv"), (export, "a.jsonl"), (write_report, "a.html"), (write_protocol, "a.md")]
)
def test_output_omits_seed(create_trial, tmp_path, write, name):
    trial = create_trial(seed="very-secret")
    enroll(trial, 40)
    assert b"very-secret" not in write(trial, tmp_path / name).read_bytes()


def test_log_with_seed_opens_protocol_commitment(create_trial, tmp_path):
    trial = create_trial(seed="very-secret")
    enroll(trial, 40)
    lines = export(trial, tmp_path / "log.jsonl", with_seed=True).read_text(encoding="utf-8").splitlines()
    salt = json.loads(lines[0])["salt"]
    assert len(lines) == trial.status().sequence
    assert sha256(f"{salt}:very-secret".encode()).hexdigest() in protocol(trial)


def test_distribution_logs_interim_view(create_trial):
    trial = create_trial()
    enroll(trial, 10)
    assert trial.distribution()
    assert trial.last_saved().type == "comparison_viewed"


def create_unfinished_trial(create_trial, subject_count):
    trial = create_trial(strata=["a", "b"], baseline="x", early_stop=True)
    for number in range(subject_count):
        allocation = trial.allocate(stratum="a", baseline=number)
        trial.record(allocation.subject, draw_outcome(allocation.subject, allocation.arm))
    return trial


@pytest.mark.parametrize("subject_count", [0, 1, 30])
def test_unfinished_report_has_no_comparison(create_trial, tmp_path, subject_count):
    page = render_page(create_unfinished_trial(create_trial, subject_count), tmp_path)
    assert "not finished" in page
    assert not re.search("Choose|Mean|<img", page)


@pytest.mark.parametrize(("subject_count", "has_choice"), [(0, False), (1, False), (30, True)])
def test_interim_report_has_comparison(create_trial, tmp_path, subject_count, has_choice):
    page = render_page(create_unfinished_trial(create_trial, subject_count), tmp_path, interim=True)
    assert "Interim comparison" in page
    assert ("Choose" in page) == has_choice
