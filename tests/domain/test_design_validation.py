"""Designs that are rejected, and designs that are equivalent."""

import pytest

from tests.studies import THREE_ARMS
from tsna_sdk import Covariate, Design, Experiment, InvalidDesign, Outcome

FACTORS = {"seed": ["local", "hybrid"], "loan": ["no", "yes"]}
MEAN = Outcome("mean", components=["a", "b"])


@pytest.mark.parametrize(
    ("fields", "expected_field", "message"),
    [
        ({"budget": 7}, "budget", None),
        ({"budget": 10_000_001}, "budget", None),
        ({"budjet": 9}, "budjet", None),
        ({"treatment": list(range(19)), "budget": 40}, "budget", "over 40"),
        ({"control": "Treatment"}, "control", None),
        ({"treatment": ["a", "Control"]}, "control", "must differ"),
        ({"treatment": ["a", "A"]}, "treatment", "listed twice"),
        ({"treatment": list(range(20))}, "treatment", "at most 19"),
        ({"treatment": []}, "treatment", "empty"),
        ({"treatment": {"a", "b"}}, "treatment", "no order"),
        ({"minimum": 3, "maximum": 1}, "maximum", None),
        ({"minimum": float("nan")}, "minimum", None),
        ({"outcome": Outcome("y", minimum=0), "minimum": 1}, "minimum", "twice"),
        ({"pilot_fraction": 0.999}, "pilot_fraction", None),
        ({"method": "best"}, "method", None),
        ({**THREE_ARMS, "method": "paper"}, "method", "two arms"),
        ({"strata": ["1", "1.0"]}, "strata", None),
        ({"strata": ["a", "a"]}, "strata", None),
        ({"strata": "north"}, "strata", None),
        ({"stop_rule": "prove"}, "stop_rule", "requires early_stop"),
        ({**THREE_ARMS, "early_stop": True, "stop_rule": "prove"}, "stop_rule", "two arms"),
        ({"ratio": [2, 1]}, "ratio", "balanced"),
        ({**THREE_ARMS, "method": "balanced", "ratio": [2, 1]}, "ratio", "a, b, c"),
        ({"method": "balanced", "ratio": [1, 0]}, "ratio", "positive weights"),
        ({**THREE_ARMS, "margin": {"c": 1}}, "margin", "must name treatments"),
        ({"margin": -1, "binary": True}, "margin", "between -1 and 1"),
        ({"outcome": ["y", "Y"]}, "outcome", "twice"),
        ({"outcome": [{"name": "y", "binery": True}]}, "outcome", "binery"),
        ({"take_up": "outcome"}, "take_up", "primary"),
        ({"cluster_weight": "equal"}, "cluster_weight", "clustered"),
        ({"budget": None}, "budget", "required"),
        ({"funds": 100}, "cost", "requires cost"),
        ({"cost": {"treatment": 5}}, "cost", "every arm"),
        ({"cost": {"treatment": 5, "control": 0}}, "cost", "positive"),
        ({"cost": 50, "funds": 100}, "funds", "pays for 2"),
        ({"budget": None, "cost": 1e-9, "funds": 1e300}, "funds", "at most"),
        ({"allocation": "minimization"}, "allocation", "baseline or strata"),
        ({"allocation": "minimization", "baseline": "x", "method": "paper"}, "allocation", "paper"),
        ({"drop_arms": True}, "drop_arms", "three arms"),
        ({"factors": {"seed": ["a", "b"]}}, "factors", "at least 2 factors"),
        ({"factors": {"seed": ["a", "b"], "loan": "c"}}, "factors", "at least 2 names"),
        ({"factors": dict.fromkeys("abcde", ("no", "yes"))}, "factors", "at most 20"),
        ({"factors": FACTORS, "treatment": "seed"}, "factors", "must be omitted"),
        ({"strata": dict.fromkeys(map(str, range(99)), ("a", "b"))}, "strata", "at most 5,000"),
        ({"subgroups": "sex", "baseline": "age"}, "subgroups", "not a baseline"),
        ({"baseline": Covariate("sex", per_member=True)}, "baseline", "requires clustered"),
        ({"baseline": {"name": "sex", "categories": "f"}}, "baseline", "at least 2"),
        ({"baseline": {"name": "sex", "categories": ["f", "F"]}}, "baseline", "twice"),
        ({"baseline": {"name": "sex", "categories": ["f", "m"], "minimum": 0}}, "baseline", "cannot have"),
        ({"baseline": {"name": "age", "minimum": 9, "maximum": 1}}, "baseline", "greater than"),
        ({"outcome": [MEAN, "a"]}, "outcome", "got 'b'"),
        ({"outcome": [MEAN, "a", "b", Outcome("z", components=["mean", "a"])]}, "outcome", "not composites"),
        ({"outcome": [MEAN, "a", "b"], "binary": True}, "outcome", "is computed"),
        ({"outcome": ["a", "b", MEAN], "take_up": "mean"}, "take_up", "composite"),
        ({"outcome": {"name": "y", "aggregate": "index"}}, "outcome", "requires components"),
        ({"id_pattern": r"P-\d{3}"}, "id_pattern", "mask such as"),
    ],
)
def test_invalid_design_names_its_field(fields, expected_field, message):
    with pytest.raises(InvalidDesign, match=message) as error:
        Design(**{"budget": 40} | fields)
    assert error.value.field == expected_field


def test_list_of_one_equals_single_value():
    listed = Design(budget=40, treatment=["a"], outcome=[Outcome("y", "minimize")], baseline=["x"])
    assert listed == Design(budget=40, treatment="a", outcome="y", goal="minimize", baseline="x")


def test_stored_design_round_trips(create_trial):
    outcomes = [Outcome("y", minimum=0), "z", Outcome("w", "minimize", cap=True)]
    trial = create_trial(90, **THREE_ARMS, outcome=outcomes, take_up="took", baseline=["x", "sex"], margin={"b": 0.5})
    with Experiment.create(trial.path, trial.design.replace(), resume=True) as resumed:
        assert resumed.design == trial.design
        assert resumed.design.margins == (0, 0.5)
        assert resumed.design.outcomes[2:] == (outcomes[2], Outcome("took", binary=True))


@pytest.mark.parametrize(
    "fields",
    [
        {"budget": None, "cost": {"treatment": 4, "control": 1}, "funds": 200},
        {"factors": FACTORS, "strata": {"region": ["north", "south"], "sex": ["f", "m"]}},
        {"outcome": [Outcome("y", "minimize", unit="kg", baseline="y0"), "a", "b", MEAN], "subgroups": "y0"},
        {"baseline": Covariate("sex", "Sex", ["f", "m"], per_member=True), "clustered": True},
    ],
)
def test_stored_design_keeps_declarations(create_trial, fields):
    expected = Design(**{"budget": 40} | fields)
    assert create_trial(**fields).design.model_dump() == expected.model_dump()


def test_factorial_cells_are_arms_with_first_levels_as_control():
    assert Design(budget=40, factors=FACTORS).arm_levels == {
        "local + loan": {"seed": "local", "loan": "yes"},
        "hybrid": {"seed": "hybrid", "loan": "no"},
        "hybrid + loan": {"seed": "hybrid", "loan": "yes"},
        "local": {"seed": "local", "loan": "no"},
    }


@pytest.mark.parametrize(("drop_arms", "expected"), [(None, False), (True, True)])
def test_factorial_drops_arms_only_on_request(drop_arms, expected):
    assert Design(budget=400, factors=FACTORS, drop_arms=drop_arms).drops is expected


def test_replace_derives_budget_from_new_funds():
    # Shares of 1/3 and 2/3 make the mean cost 2.
    assert Design(cost={"treatment": 4, "control": 1}, funds=200).replace(funds=600).budget == 300


def test_own_baseline_is_declared_implicitly():
    assert Design(budget=40, outcome=Outcome("y", baseline="y0"), baseline="age").baselines == ("age", "y0")
