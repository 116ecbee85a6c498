"""The outcome models, and the paper's formulas."""

from math import sqrt

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

from tsna_sdk import InvalidInput, planning

WIDE = planning.Normal(0, 3)
NARROW = planning.Normal(0, 1)


@pytest.mark.parametrize(
    ("model", "reference"),
    [
        (planning.Normal(2, 3), stats.norm(2, 3)),
        (planning.Bernoulli(0.2), stats.bernoulli(0.2)),
        (planning.Poisson(4), stats.poisson(4)),
        (planning.Poisson(5_000), stats.poisson(5_000)),
        (planning.NegativeBinomial(6, 2), stats.nbinom(2, 2 / 8)),
        (planning.Empirical([0, 0, 1, 7]), stats.rv_discrete(values=([0, 1, 7], [0.5, 0.25, 0.25]))),
    ],
)
@pytest.mark.parametrize("size", [5, 200])
def test_draw_sums_matches_reference_moments(model, reference, size):
    count, *powers = model.draw_sums(np.random.default_rng(1), np.full((1, 1_000_000 // size), size), True, False).sum(
        (1, 2)
    )
    first, second, third, fourth = np.array(powers) / count / model.sd ** np.arange(1, 5)
    assert (model.mean, model.variance()) == approx(reference.stats(moments="mv"))
    assert (first, second, third, fourth - 3) == approx((0, 1, *reference.stats(moments="sk")), abs=0.035, rel=0.04)


@pytest.mark.parametrize(
    ("build_model", "message"),
    [
        (lambda: planning.Normal(0, 0), "sd must be > 0, got 0"),
        (lambda: planning.Normal(float("nan"), 1), "mean"),
        (lambda: planning.Normal(0, 1, 0.8, 0.5), "strata_share"),
        (lambda: planning.Bernoulli(1.2), "got 1.2"),
        (lambda: planning.Poisson(-1), "got -1"),
        (lambda: planning.NegativeBinomial(1, 0), "dispersion"),
        (lambda: planning.Empirical([1]), "got 1"),
        (lambda: planning.Empirical([1, 2], [1]), "baselines"),
        (lambda: planning.Clustering(10, 0.1, correlation=1), "correlation"),
        (lambda: planning.Clustering(10, 0.1, size_cv=50), "size_cv"),
    ],
)
def test_model_rejects_invalid_parameter(build_model, message):
    with pytest.raises(InvalidInput, match=message):
        build_model()


def test_apply_take_up_matches_mixture_moments():
    rng = np.random.default_rng(1)
    mixture = rng.normal(2 * (rng.random(400_000) < 0.4), 1)
    diluted = planning.Normal(2, 1).apply_take_up(2, 0.4)
    assert (diluted.mean, diluted.sd) == approx((mixture.mean(), mixture.std()), abs=0.006)


def test_minimax_limit_matches_numerical_maximum():
    peak = optimize.minimize_scalar(lambda h: -h * stats.norm.cdf(-h), bounds=(0, 3), options={"xatol": 1e-9})
    assert planning.minimax_limit(WIDE, NARROW) == approx(-4 * peak.fun)
    assert planning.hardest_gap(WIDE, NARROW, 16) == approx(peak.x)


@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        (planning.ideal_ratio, (WIDE, NARROW), 0.75),
        (planning.variance_at, (0.75, WIDE, NARROW), 16),
        (planning.largest_pilot_fraction, (WIDE, NARROW), 0.5),
        (planning.worst_case_ratio, (planning.Bernoulli(0.1), planning.Poisson(0.1), (0.1, 0.81)), 0.5 / 1.4),
        (planning.average_ratio, (planning.Bernoulli(0.1), planning.Poisson(0.1), 0.75), 1 / 3),
        (planning.bayes_limit, (WIDE, NARROW, stats.norm()), 8 / (2 * sqrt(np.pi))),
        (planning.bayes_limit, (planning.Bernoulli(0.5), planning.Bernoulli(0.5), stats.uniform()), 1 / 3),
        (planning.misidentification_bound, (1_000, 0.2, 1, 2.5), 2 * np.exp(-5)),
    ],
)
def test_formula_matches_closed_form(function, arguments, expected):
    assert function(*arguments) == approx(expected, rel=1e-4)


def test_printed_minimax_limit_uses_published_constant():
    assert planning.minimax_limit(WIDE, NARROW, printed=True) == approx(4 * stats.norm.cdf(-1))


def test_printed_second_stage_share_overshoots_ideal_share():
    assert 0.1 + 0.8 * planning.printed_second_stage_share(2 / 3, 0.2) == approx(0.856, abs=5e-4)


def test_printed_second_stage_share_is_none_where_undefined():
    assert planning.printed_second_stage_share(0.5, 0.27) is None
