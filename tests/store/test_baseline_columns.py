"""Members' baselines are stored without repeating their names."""

import pytest

from tsna_sdk import BaselinesRecorded
from tsna_sdk.model.baselines import pack_member_baselines, unpack_member_baselines

MEMBERS = {"a": {"height": 0.0, "sex": "f"}, "b": {"sex": "m"}, "c": {"height": 1.5, "sex": "f"}, "d": {"height": 0.0}}


@pytest.mark.parametrize("values", [{"a": 0.0}, {"b": "f"}, {"a": None, "c": 1.5}])
def test_packed_values_round_trip_after_a_baseline_is_added(values):
    assert unpack_member_baselines("abcd", pack_member_baselines("abc", values)) == values


def test_members_with_blank_baselines_round_trip_through_the_log(create_trial):
    trial = create_trial(clustered=True, baseline=["height", "sex"])
    trial.allocate("V-1", members=MEMBERS)
    assert [event.baselines for event in trial.events() if isinstance(event, BaselinesRecorded)] == [MEMBERS]
    assert trial.verify()


def test_file_does_not_repeat_baseline_name_for_each_member(create_trial):
    trial = create_trial(clustered=True, baseline=["height", "weight"])
    trial.allocate("V-1", members={str(number): {"height": number, "weight": 1} for number in range(100)})
    trial.withdraw("V-1", member="7", reason="took back consent")
    assert trial.path.read_bytes().count(b"height") < 20
