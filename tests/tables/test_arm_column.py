"""A table's column of arms is compared with the trial's arms, and changes nothing."""

import pytest

from tsna_sdk import Experiment, tables


def list_arm_notes(result):
    return [note for note in result.notes if "trial's arms" in note]


def write_rows(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]), encoding="utf-8")
    return path


@pytest.mark.parametrize(("count", "is_consistent"), [(12, True), (8, False)])
def test_roster_detects_different_wave_after_restore(create_trial, tmp_path, count, is_consistent):
    trial, roster = create_trial(budget=200), write_rows(tmp_path / "roster.csv", "id", [[f"s{n}"] for n in range(12)])
    trial.backup(tmp_path / "backup.tsna")
    tables.import_roster(trial, roster, out=tmp_path / "list.csv")
    with Experiment.restore(tmp_path / "backup.tsna", tmp_path / "restored.tsna") as restored:
        restored.allocate_roster([f"s{n}" for n in range(count)])
        (note,) = list_arm_notes(tables.import_roster(restored, tmp_path / "list.csv", accept=["arm"]))
        mismatches = [subject for subject in trial.subjects() if restored.subject(subject.subject).arm != subject.arm]
    assert bool(mismatches) != is_consistent
    assert ("agrees with the trial's arms for 12 subjects" if is_consistent else f"for {len(mismatches)} of 12") in note


def test_roster_arms_do_not_affect_allocation(create_trial, tmp_path):
    names = [f"s{n}" for n in range(10)]
    result = tables.import_roster(
        create_trial(budget=200),
        write_rows(tmp_path / "r.csv", "id,Arm", [[n, "Control"] for n in names]),
        accept=["Arm"],
    )
    assert result.allocations == create_trial(budget=200).allocate_roster(names)
    treated = [allocation.subject for allocation in result.allocations if allocation.arm == "treatment"]
    (note,) = list_arm_notes(result)
    assert f"for {len(treated)} of 10 subjects" in note
    assert treated[0] in note


def test_import_names_mismatches_and_ignores_other_text(enrolled, tmp_path):
    trial = enrolled()
    arms = {subject.subject: subject.arm for subject in trial.subjects()}
    arms |= {"1": "control" if arms["1"] == "treatment" else "treatment", "2": "", "3": "left"}
    path = write_rows(tmp_path / "e.csv", "id,arm,outcome", [[name, arm, 5.5] for name, arm in arms.items()])
    intake = tables.import_outcomes(trial, path)
    (note,) = list_arm_notes(intake)
    assert "for 1 of 4 subjects: 1." in note
    assert intake.written
    assert intake.new == 6


def test_sealed_site_gets_no_arm_note(create_trial, tmp_path):
    create_trial(method="balanced").issue_site(tmp_path / "north.tsna", "north", slots=6, sealed=True)
    guesses = write_rows(tmp_path / "r.csv", "id,arm", [[f"s{n}", "control"] for n in range(6)])
    with Experiment.open(tmp_path / "north.tsna") as site:
        result = tables.import_roster(site, guesses, accept=["arm"])
    assert len(result.allocations) == 6
    assert not list_arm_notes(result)
