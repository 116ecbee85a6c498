"""Plans for factorial designs, against closed forms."""

import json
import shlex

import pytest
from pytest import approx
from scipy import stats

from tsna_sdk import Design, Experiment, InvalidInput, planning

pytestmark = pytest.mark.usefixtures("quick_plans")

FACTORS = {"seed": ["local", "hybrid"], "loan": ["no", "yes"]}
Z_FOR_POWER = 2.8016


def plan_factorial(factors=FACTORS, margin=0, **options):
    design = Design(budget=100, factors=factors, method="balanced", margin=margin)
    return planning.plan(*[planning.Normal(0, 1)] * len(design.arms), design=design, **options)


@pytest.fixture(scope="module")
def main_effect_plan(quick_plans):
    return plan_factorial(power=0.8, gap=0.2)


def test_budget_for_main_effect_is_that_of_two_arms(main_effect_plan):
    assert main_effect_plan.budget == approx(4 * (Z_FOR_POWER / 0.2) ** 2, rel=0.06)


def test_plan_names_its_contrast(main_effect_plan):
    assert "power for the main effect of seed" in str(main_effect_plan)


def test_other_contrasts_have_closed_form_powers(main_effect_plan):
    # Dunnett's multiplier for three comparisons is 2.349.
    expected_powers = stats.norm.cdf([0.8416, 0.8416, Z_FOR_POWER / 2 - 1.96, Z_FOR_POWER / 2**0.5 - 2.349])
    assert list(main_effect_plan.factorial_powers.values()) == approx(expected_powers, abs=0.05)


def test_equally_precise_main_effects_have_equal_power(main_effect_plan):
    assert main_effect_plan.factorial_powers["the main effect of loan"] == main_effect_plan.power


def test_power_of_cell_names_that_cell(main_effect_plan):
    assert list(main_effect_plan.factorial_powers)[-1] == "hybrid against local"


def test_minimum_detectable_interaction_is_twice_main_effect():
    plan = plan_factorial(budget=1_600, power=0.8, contrast="interaction")
    assert plan.minimum_detectable_effect == approx(Z_FOR_POWER * 4 / 40, rel=0.04)


@pytest.mark.parametrize(
    ("contrast", "expected_name"), [(None, "the main effect of dose (low)"), ("Seed", "the main effect of seed")]
)
def test_contrast_selects_main_effect(contrast, expected_name):
    factors = {"seed": ["local", "hybrid"], "dose": ["none", "low", "high"]}
    assert plan_factorial(factors, budget=600, contrast=contrast).contrast == expected_name


def test_main_effect_of_rates_averages_over_other_factor():
    design = Design(budget=100, factors=FACTORS, binary=True, goal="minimize")
    plan = planning.plan(*map(planning.Bernoulli, (0.4, 0.5, 0.3, 0.5)), power=0.8, design=design)
    assert plan.budget == approx((0.25 + 0.24 + 0.21 + 0.25) * (Z_FOR_POWER / 0.15) ** 2, rel=0.06)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"power": 0.8, "contrast": "water"}, "main, interaction, cell or a factor"),
        ({"confidence": 0.9, "contrast": "main"}, "choice of a cell"),
        ({"power": 0.8, "contrast": "main", "margin": 0.1}, "margin applies to cells"),
        ({"power": 0.8, "contrast": "main", "factors": None}, "requires a design with factors"),
    ],
)
def test_plan_rejects_invalid_contrast(options, message):
    with pytest.raises(InvalidInput, match=message):
        plan_factorial(gap=0.2, **options)


def test_plan_command_carries_factors_into_new_trial(run_cli):
    factors = (
        "--factor",
        "seed=local,hybrid",
        "--factor",
        "loan=no,yes",
        "--strata",
        "sex=f,m",
        "--strata",
        "age=old,young",
    )
    output = run_cli("plan", "--sd", 1, *factors, "--cost", 3, 4, 6, 1, "--funds", 9_000, "--json")[1]
    plan = json.loads(output)
    run_cli(*shlex.split(plan["command"])[1:])
    with Experiment.open("trial.tsna") as trial:
        assert trial.design == Design(**plan["design"])
