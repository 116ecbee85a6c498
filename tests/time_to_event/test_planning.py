"""Planning a time to event."""

import numpy as np
import pytest

from tests.time_to_event.helpers import DAYS
from tsna_sdk import Design, InvalidInput
from tsna_sdk.planning import Exponential, Normal, simulate
from tsna_sdk.stats.survival import KaplanMeier


@pytest.mark.parametrize(("event_rate", "loss_rate"), [(0.1, 0), (0.5, 0.4), (0.95, 0.2)])
def test_model_has_moments_of_pseudo_values(event_rate, loss_rate):
    rng, model = np.random.default_rng(0), Exponential(event_rate, 90, loss_rate)
    times = rng.exponential(-90 / np.log1p(-event_rate), 100_000)
    losses = rng.exponential(-90 / np.log1p(-loss_rate), times.size) if loss_rate else np.inf
    pseudo_values = KaplanMeier(np.minimum(times, losses), times < losses).compute_pseudo_values(90)
    assert (model.mean, model.sd) == pytest.approx((pseudo_values.mean(), pseudo_values.std()), rel=0.02)


def test_with_mean_inverts_event_rate():
    assert Exponential(0.5, 90).with_mean(Exponential(0.2, 90).mean).event_rate == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("outcome", "model"), [(DAYS, Normal(0, 1)), (DAYS, Exponential(0.3, 60)), ("y", Exponential(0.3, 90))]
)
def test_models_must_match_horizon(outcome, model):
    with pytest.raises(InvalidInput, match="needs Exponential models"):
        simulate(Design(budget=100, outcome=outcome), model, model, replications=10)


@pytest.mark.slow
def test_plan_command_suggests_design_with_horizon(run_cli, monkeypatch):
    monkeypatch.setattr("tsna_sdk.planning.evaluation.COST_PER_SIMULATION", 1)
    output = run_cli(*["plan", "--rate", "0.3", "0.5", "--horizon-days", "90", "--loss-rate", "0.2", "--power", "0.8"])[
        1
    ]
    treatment, control = Exponential(0.3, 90, 0.2), Exponential(0.5, 90, 0.2)
    variance, gap = treatment.variance() + control.variance(), treatment.mean - control.mean
    expected_budget = 2 * variance * (2.8 / gap) ** 2
    assert int(output.split()[1]) == pytest.approx(expected_budget, rel=0.07)
    assert "--horizon-days 90" in output
