"""Live trials with more than two arms."""

import re
from collections import Counter

import numpy as np
import pytest
from pytest import approx

from tests.studies import THREE_ARMS, build_outcome_function, build_pupils, compute_score, run_to_finish
from tsna_sdk import ArmsDropped, Design, Experiment, PilotClosed, SubjectAllocated, planning
from tsna_sdk.domain import enrollment
from tsna_sdk.domain.registry import apply_event
from tsna_sdk.domain.setup import Setup, build_creation_event
from tsna_sdk.domain.state import State
from tsna_sdk.model.events import EventMetadata
from tsna_sdk.report import protocol, write_report

FOUR_ARMS = {"treatment": ["a", "b", "d"], "control": "c"}


def find_event(trial, event_type):
    return next(event for event in trial.events() if isinstance(event, event_type))


def record_scores(trial, allocations):
    trial.record_many({item.subject: compute_score(item.subject, item.arm) for item in allocations})


def test_fixed_ratio_sets_counts_and_probabilities(create_trial):
    allocations = create_trial(600, **THREE_ARMS, method="balanced", ratio=[1, 2, 3]).allocate_roster(range(600))
    assert Counter(item.arm for item in allocations) == approx({"a": 100, "b": 200, "c": 300}, abs=2)
    probabilities = {(item.arm, round(item.probability, 9), round(6 * item.arm_probability, 9)) for item in allocations}
    assert probabilities == {("a", 0.5, 1), ("b", 0.5, 2), ("c", 0.5, 3)}


@pytest.fixture
def piloted_trial(create_trial):
    """A trial whose pilot outcomes vary most in a and least in c."""
    trial = create_trial(3_000, **THREE_ARMS)
    record_scores(trial, trial.allocate_roster(build_pupils(3_000)))
    return trial


def test_shares_increase_with_variance(piloted_trial):
    status = piloted_trial.status()
    assert status.shares["a"] > status.shares["b"] > status.shares["c"]
    assert sum(status.shares.values()) == approx(1)
    assert status.pi_hat == approx(1 - status.shares["c"])
    assert "vary most in a" in status.explanation


def test_wave_follows_shares(piloted_trial):
    expected_counts = {arm: 1_000 * share for arm, share in piloted_trial.status().shares.items()}
    allocations = piloted_trial.allocate_roster(build_pupils(3_000), count=1_000)
    counts = Counter(allocation.arm for allocation in allocations if not allocation.repeat)
    assert counts.total() == 1_000
    assert counts == approx(expected_counts, abs=5)


def test_wave_has_requested_count_with_small_strata(create_trial):
    trial = create_trial(200, **THREE_ARMS, method="balanced", strata=[f"s{index}" for index in range(40)])
    totals = [len(trial.allocate_roster(build_pupils(200, 40), count=count)) for count in (7, 50, 1, 999)]
    assert totals == [7, 57, 58, 200]
    assert trial.verify()


@pytest.fixture(scope="module")
def trial_with_drop(tmp_path_factory):
    """A finished trial in which b lowers the outcome by 3, and all outcomes drift upward by 2.4."""
    path = tmp_path_factory.mktemp("drop") / "trial.tsna"
    with Experiment.create(path, Design(budget=1_200, **FOUR_ARMS), seed=1, operator="tester") as trial:
        yield run_to_finish(trial, build_pupils(1_200), 300, build_outcome_function(drift=0.002, a=0.5, b=-3, d=0.45))


def test_dropped_arm_gets_no_more_subjects(trial_with_drop):
    assert "b" in find_event(trial_with_drop, ArmsDropped).arms
    assert trial_with_drop.status().arms["b"].dropped
    assert max(subject.period for subject in trial_with_drop.subjects() if subject.arm == "b") == 1
    assert trial_with_drop.verify()


def test_remaining_arms_keep_their_proportions_after_drop(trial_with_drop):
    before, after = (find_event(trial_with_drop, event_type).shares for event_type in (PilotClosed, ArmsDropped))
    assert after["b"] == 0
    assert after["a"] / after["c"] == approx(before["a"] / before["c"])


def test_effect_of_dropped_arm_is_free_of_drift(trial_with_drop):
    result = trial_with_drop.estimate()
    assert result.comparisons["b"].effect == approx(-3, abs=0.2)
    assert result.means["b"] - result.means["c"] < -3.6


def test_result_protocol_and_report_describe_drop(trial_with_drop, tmp_path):
    page = write_report(trial_with_drop, tmp_path / "r.html").read_text(encoding="utf-8")
    assert trial_with_drop.estimate().arm in ("a", "d")
    assert "Dropped for falling behind: b" in str(trial_with_drop.estimate())
    assert "is dropped" in protocol(trial_with_drop)
    assert re.search(r"Allocated to b</b> n = \d+, then dropped", page)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "expected_drops", "should_stop"),
    [
        ({}, {"b", "d"}, False),
        ({"keep_control": False}, {"c", "d"}, False),
        ({"method": "balanced"}, set(), False),
        ({"method": "balanced", "early_stop": True}, set(), True),
    ],
)
def test_design_determines_drops_and_stop(create_trial, fields, expected_drops, should_stop):
    trial = create_trial(800, **FOUR_ARMS, **fields)
    status = run_to_finish(trial, build_pupils(800), 200, build_outcome_function(a=6, b=3, d=-3)).status()
    assert {name for name, arm in status.arms.items() if arm.dropped} == expected_drops
    assert (status.stopped_early, status.recommendation.arm) == (should_stop, "a")
    assert trial.verify()


@pytest.mark.parametrize(
    ("fields", "expected_arm", "best_treatment", "pattern"),
    [
        ({}, "a", "a", "it raises"),
        ({"margin": {"a": 2.5}}, "b", "b", "it raises"),
        ({"margin": 4}, "c", "a", "the best treatment, a, raises.*short of the margin"),
        ({"goal": "minimize"}, "c", "b", "the best treatment, b, raises"),
    ],
)
def test_choice_applies_margin_of_each_treatment(create_trial, fields, expected_arm, best_treatment, pattern):
    trial = create_trial(300, **THREE_ARMS, method="balanced", **fields)
    result = run_to_finish(trial, build_pupils(300), value=build_outcome_function(a=3, b=1.5)).estimate()
    assert (result.arm, result.treatment) == (expected_arm, best_treatment)
    assert re.search(pattern, result.sentence)


@pytest.fixture
def result_of_five_equal_treatments(create_trial):
    trial = create_trial(600, treatment=list("abdef"), control="c", method="balanced")
    return run_to_finish(trial, build_pupils(600), value=build_outcome_function(c=-1)).estimate()


def test_best_of_several_has_headline_effect_and_smaller_adjusted_effect(result_of_five_equal_treatments):
    result = result_of_five_equal_treatments
    assert result.effect == max(comparison.effect for comparison in result.comparisons.values())
    assert 0 < result.bias_adjusted_effect < result.effect


def test_best_of_several_has_simultaneous_interval(result_of_five_equal_treatments):
    result = result_of_five_equal_treatments
    assert (result.interval[1] - result.effect) / result.standard_error == approx(2.53, abs=0.03)
    assert result.p_value > result.comparisons[result.arm].plain_p_value


def test_sentence_names_close_rival(result_of_five_equal_treatments):
    assert result_of_five_equal_treatments.probability_best < 0.8
    assert "too close to rule out" in result_of_five_equal_treatments.sentence


def test_treatment_without_outcomes_raises_attrition_doubt(create_trial):
    trial = create_trial(300, **THREE_ARMS, method="balanced")
    record_scores(trial, [item for item in trial.allocate_roster(build_pupils(300)) if item.arm != "b"])
    result = trial.finish(reason="the file was lost")
    assert result.doubts == ("attrition",)
    assert result.comparisons["b"].effect is None
    assert "no outcomes in b" in str(result)


def test_merge_includes_drop_and_later_draws_of_copy(create_trial, tmp_path):
    trial = create_trial(600, **THREE_ARMS)
    trial.backup(tmp_path / "backup.tsna")
    with Experiment.restore(tmp_path / "backup.tsna", tmp_path / "copy.tsna") as copy:
        run_to_finish(copy, build_pupils(600), 150, build_outcome_function(b=-5))
        assert not trial.merge(copy.path).conflicts
        assert trial.status().arms == copy.status().arms
    assert trial.status().arms["b"].dropped
    assert trial.verify()


def generate_allocation_events(design, seed, shares):
    """Yield one seed's draws for a wave of 23 and then for 3 single subjects. A store would be too slow."""
    created, secret = build_creation_event(design, str(seed), "tester")
    setup, state = Setup.from_creation_event(created, secret.seed), State.create_initial(design)
    state.shares, roster = shares, build_pupils(26, len(design.strata))
    metadata = EventMetadata(sequence=1, time=created.time, operator="tester", origin="test", number=1)
    wave = setup.policy.plan_wave(enrollment.build_draw_context(setup, state), roster[:23], 23, 99)
    for index, slot in [*wave.items(), (23, None), (24, None), (25, None)]:
        candidate = roster[index]
        (draw,) = setup.policy.draw_arms(enrollment.build_draw_context(setup, state), [candidate], [slot])
        fields = {"subject": str(candidate.subject), "stratum": candidate.stratum, "slot": slot}
        event = SubjectAllocated(**metadata, **fields, **draw._asdict())
        apply_event(setup, state, event)
        yield event


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shares", "stratum_count"), [((0.1, 0.0, 0.6, 0.3), 5), ((0.2, 0.15, 0.65, 0.0), 2), ((0.1, 0.2, 0.3, 0.4), 12)]
)
def test_recorded_arm_probabilities_match_frequencies(shares, stratum_count):
    design = Design(budget=9_000, **FOUR_ARMS, strata=[f"s{index}" for index in range(stratum_count)])
    seed_count = 1_000
    counts = Counter(
        (event.subject, event.arm, event.arm_probability)
        for seed in range(seed_count)
        for event in generate_allocation_events(design, seed, shares)
    )
    assert len({(subject, arm) for subject, arm, _ in counts}) == len(counts)
    for (_, arm, probability), count in counts.items():
        standard_error = (probability * (1 - probability) / seed_count) ** 0.5
        assert shares[design.arms.index(arm)] > 0
        assert count / seed_count == approx(probability, abs=4.2 * standard_error)


@pytest.mark.slow
def test_simulated_shares_after_drops_match_live_trials(create_trial):
    means, live_shares = {"a": 0.45, "b": 0.0, "d": 0.2, "c": 0.0}, []
    for seed in range(40):

        def draw_outcome(subject, arm, seed=seed):
            return np.random.default_rng([seed, int(subject[1:])]).normal(means[arm])

        trial = run_to_finish(create_trial(480, seed=seed, **FOUR_ARMS), build_pupils(480), 104, draw_outcome)
        live_shares.append([arm.allocated / 480 for arm in trial.status().arms.values()])
    models = [planning.Normal(mean, 1) for mean in means.values()]
    simulated = planning.simulate(Design(budget=480, **FOUR_ARMS), *models, replications=4_000, waves=4, seed=1)
    assert np.mean(live_shares, 0) == approx(list(simulated.shares.values()), abs=0.03)
    assert simulated.shares["b"] < 0.2
