"""Exporting the subjects and the log."""

import codecs
import csv
import json

import pytest

from tests.helpers import enroll
from tsna_sdk import Experiment
from tsna_sdk.tables import export, to_frame


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_export_is_snapshot(create_trial, tmp_path, name):
    trial = create_trial(5_000, method="balanced")
    trial.allocate_roster(range(5_000))
    with Experiment.open(trial.path) as other:
        path = export(trial, tmp_path / name, progress=lambda *_: other.record_many(dict.fromkeys(range(4_999), 1)))
    assert trial.status().pending == 1
    assert not any(word in path.read_bytes() for word in (b",observed,", b"outcome_recorded"))


def test_ascii_csv_has_no_byte_order_mark(enrolled, tmp_path):
    assert export(enrolled(["Ann"]), tmp_path / "plain.csv").read_bytes().startswith(b"position,")


def test_non_ascii_csv_has_byte_order_mark(enrolled, tmp_path):
    path = export(enrolled(["Hélène"]), tmp_path / "accents.csv")
    assert path.read_bytes().startswith(codecs.BOM_UTF8)
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert next(csv.DictReader(file))["subject"] == "Hélène"


@pytest.fixture
def adaptive_trial(create_trial):
    """A trial whose pilot, which includes subject 1, has set the shares of its last subjects."""
    trial = create_trial()
    enroll(trial, 30)
    return trial


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_export_rounds_figures_computed_from_withdrawn_value(adaptive_trial, tmp_path, name):
    status = adaptive_trial.status()
    adaptive_trial.withdraw(1, reason="took back consent")
    text = export(adaptive_trial, tmp_path / name).read_text(encoding="utf-8")
    figures = status.w_hat, *status.shares.values(), *status.pilot_sds.values()
    assert [figure for figure in figures if str(figure)[:12] in text] == []
    assert f"{round(status.pi_hat, 2)}," in text


def test_export_has_one_digit_of_erased_pilot_sds(adaptive_trial, tmp_path):
    adaptive_trial.withdraw(1, reason="took back consent")
    lines = export(adaptive_trial, tmp_path / "out.jsonl").read_text(encoding="utf-8").splitlines()
    (sds,) = [event["sds"] for event in map(json.loads, lines) if event["type"] == "pilot_closed"]
    assert [len(str(sd).strip("0.")) for sd in sds.values()] == [1, 1]


def test_frame_rounds_shares_computed_from_withdrawn_value(adaptive_trial):
    adaptive_trial.withdraw(1, reason="took back consent")
    expected = {0.5, round(adaptive_trial.status().pi_hat, 2)}
    assert set(to_frame(adaptive_trial, backend="polars")["probability"]) == expected


def test_export_keeps_exact_shares_after_later_subject_withdraws(adaptive_trial, tmp_path):
    adaptive_trial.withdraw(30, reason="took back consent")
    text = export(adaptive_trial, tmp_path / "out.csv").read_text(encoding="utf-8")
    assert str(adaptive_trial.status().pi_hat) in text
