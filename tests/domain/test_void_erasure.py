"""A withdrawal erases the baselines of a void subject, which stays void."""

import pytest

from tsna_sdk import SubjectOut


@pytest.mark.parametrize("allocation", ["blocks", "minimization"])
def test_withdrawal_erases_baseline_of_void_subject(create_trial, allocation):
    trial = create_trial(baseline="cd4", allocation=allocation)
    trial.allocate("P-1", baseline=187.625)
    trial.void("P-1", reason="not eligible")
    arms_before = trial.status().arms
    assert trial.withdraw("P-1", reason="asked to").state == "void"
    assert trial.status().arms == arms_before
    assert b"187.625" not in trial.path.read_bytes()
    assert trial.verify()


@pytest.mark.parametrize(("member", "expected"), [(None, []), ("a", [b"423.875"])])
def test_withdrawal_erases_member_baselines_of_void_cluster(create_trial, member, expected):
    trial = create_trial(baseline="cd4", clustered=True)
    trial.allocate("V-1", members={"a": 187.625, "b": 423.875})
    trial.void("V-1", reason="not eligible")
    trial.withdraw("V-1", member=member, reason="asked to")
    assert [value for value in (b"187.625", b"305.75", b"423.875") if value in trial.path.read_bytes()] == expected
    assert trial.verify()


def test_void_subject_cannot_withdraw_and_keep_data(create_trial):
    trial = create_trial()
    trial.void(trial.allocate("P-1").subject, reason="not eligible")
    with pytest.raises(SubjectOut):
        trial.withdraw("P-1", keep_data=True, reason="moved")
