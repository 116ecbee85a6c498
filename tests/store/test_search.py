"""Finding subjects by part of an id."""

import random

import pytest

from tsna_sdk.store.protocol import PAGE_SIZE


def search_ids(trial, search, **options):
    return [subject.subject for subject in trial.subjects(search=search, **options)]


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("007", ["plot-007", "7"]),
        ("PLOT-01", ["plot-017"]),
        ("101.0", ["0101"]),
        ("00", ["plot-007", "5.00"]),
        (".0", ["5.00"]),
        ("HE\u0301L", ["Hélène"]),
        ("01-év", ["01-Évora"]),
        ("%", []),
    ],
)
@pytest.mark.parametrize("state", [None, "pending"])
def test_search_matches_substring_or_equivalent_id(create_trial, search, expected, state):
    trial = create_trial(method="balanced")
    for subject in ("plot-007", "plot-017", "7", "0101", "5.00", "Hélène", "01-Évora"):
        trial.allocate(subject)
    assert search_ids(trial, search, state=state) == expected


@pytest.mark.slow
def test_search_agrees_with_linear_scan(create_trial):
    rng = random.Random(1)
    trial = create_trial(3 * PAGE_SIZE, method="balanced")
    trial.allocate_roster(f"{rng.choice(['', '00', 'Ke.'])}{n}x{rng.choice(['', '.0'])}" for n in range(5_000))
    ids = search_ids(trial, "")
    later_ids = set(ids[2_500:])
    for name in rng.sample(ids, 60):
        start = rng.randrange(len(name))
        substring = name[start : start + rng.randint(1, 4)]
        normalized_id = substring.lower().removesuffix(".0").lstrip("0")
        expected = [
            subject_id
            for subject_id in ids
            if substring.lower() in subject_id.lower() or normalized_id == subject_id.removesuffix(".0").lstrip("0")
        ]
        assert search_ids(trial, substring) == expected
        assert search_ids(trial, substring, after=2_500) == [
            subject_id for subject_id in expected if subject_id in later_ids
        ]
