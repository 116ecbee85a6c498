import numpy as np
import pytest

from tsna_sdk import Design, InvalidDesign, InvalidInput, Outcome
from tsna_sdk.model.outcome_models import BINARY, CONTINUOUS


@pytest.mark.parametrize(("binary", "expected"), [(False, CONTINUOUS), (True, BINARY)])
def test_design_and_primary_outcome_select_same_model(binary, expected):
    design = Design(budget=40, binary=binary)
    assert design.primary_model is design.primary.model is expected


@pytest.mark.parametrize(("field", "value"), [("minimum", 0.5), ("maximum", 0.5), ("cap", True), ("margin", -1)])
def test_binary_design_rejects_field(field, value):
    with pytest.raises(InvalidDesign, match=f"^{field} must") as error:
        Design(budget=40, binary=True, **{field: value})
    assert error.value.field == field


def test_binary_outcome_rejects_other_value():
    with pytest.raises(InvalidInput, match=r"passed is binary.*got 2\."):
        Outcome("passed", binary=True).check(2)


@pytest.mark.parametrize(
    ("model", "value_range", "expected"),
    [
        (CONTINUOUS, (2, 9), (2, 9, 20)),
        (CONTINUOUS, (2, 2), (2, 2, 1)),
        (CONTINUOUS, None, None),
        (BINARY, (1, 1), (0, 1, 2)),
        (BINARY, None, (0, 1, 2)),
    ],
)
def test_choose_bins(model, value_range, expected):
    assert model.choose_bins(20, lambda: value_range) == expected


@pytest.mark.parametrize(("is_clustered", "expected"), [(False, BINARY), (True, CONTINUOUS)])
def test_cluster_mean_of_binary_outcome_is_continuous(is_clustered, expected):
    assert BINARY.get_unit_model(is_clustered) is expected


@pytest.mark.parametrize(("model", "expected"), [(CONTINUOUS, [-1.5, 0.2, 3]), (BINARY, [-1, 0.2, 1])])
def test_clip_effects(model, expected):
    assert model.clip_effects(np.array([-1.5, 0.2, 3])).tolist() == expected
