"""A `RecordList` behaves as a list of its records."""

import pytest

from tsna_sdk.model.record_list import RecordList
from tsna_sdk.model.subjects import Reading

READINGS = [Reading(f"s{number}", number / 2, row=number) for number in range(2_500)]


@pytest.fixture
def records():
    """Some of the records are in columns, and the last ones are still buffered."""
    records = RecordList(Reading, READINGS[:1_200], integer_field="row")
    for reading in READINGS[1_200:]:
        records.append(reading)
    return records


OPERATIONS = {
    "length": len,
    "iteration": list,
    "index": lambda records: records[-2].subject,
    "slice": lambda records: records[2_400:990:-7],
    "pop": lambda records: (records.pop(), list(records)),
    "assignment": lambda records: (records.__setitem__(2_499, READINGS[0]), list(records)),
    "extension": lambda records: (records.extend(RecordList(Reading, READINGS[:3])), list(records)),
}


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_operation_matches_list(records, operation):
    assert operation(records) == operation(list(READINGS))


def test_select_returns_records_in_order_of_indexes(records):
    assert records.select([2_499, 3]) == [READINGS[2_499], READINGS[3]]


def test_get_column_includes_buffered_records(records):
    assert list(records.get_column("row")) == list(range(2_500))
