"""Finished trials whose designs cover each rule of the estimator."""

from typing import NamedTuple

from tests.studies import (
    THREE_ARMS,
    build_pupils,
    build_villages,
    compute_score,
    draw_noise,
    record_take_up,
    run_to_finish,
)
from tsna_sdk import Candidate, Covariate, Design, Experiment, Outcome

TWO = {"treatment": "a", "control": "c"}
BALANCED = {**TWO, "method": "balanced"}
CLUSTERED = {**BALANCED, "clustered": True}
R_SYNTAX = '"); stop("x") #\\ <b>é</b> `$`'
BASELINES = ["function", "x", "sex", "dose"]


def list_strata(count):
    return [f"s{number}" for number in range(count)]


def add_baselines(roster):
    """Give each candidate a number named like an R keyword, one with missing values, a category and a mixed type."""
    candidates = []
    for index, candidate in enumerate(roster):
        baselines = {
            "function": 1e9 + 1e6 * draw_noise("z", index),
            "x": round(draw_noise("x", index), 3) if index % 5 else None,
            "sex": "rare" if index == 7 else ["f", "F", "m", "NA", "m"][index % 5] if index % 31 else None,
            "dose": "none" if index % 4 == 1 else index % 7,
        }
        candidates.append(Candidate(candidate.subject, candidate.stratum, baselines, candidate.members))
    return candidates


def complete_trial(trial, roster):
    run_to_finish(trial, roster)
    if trial.design.take_up:
        record_take_up(trial)


def complete_binary_trial(trial, roster):
    run_to_finish(trial, roster, value=lambda subject, arm: compute_score(subject, arm) > 1)


def complete_one_at_a_time(trial, roster):
    for candidate in roster:
        allocation = trial.allocate(candidate.subject, stratum=candidate.stratum, baseline=candidate.baseline)
        trial.record(allocation.subject, compute_score(allocation.subject, allocation.arm))


def complete_with_attrition(trial, roster):
    """Leave primary outcomes and take-up missing for different subjects, and withdraw one subject."""
    allocations = trial.allocate_roster(roster)
    trial.record_many({item.subject: compute_score(item.subject, item.arm) for item in allocations[9:]})
    received = {item.subject: (item.arm != "c") != (int(item.subject[1:]) % 6 == 0) for item in allocations[:-7]}
    trial.record_many(received, outcome="took")
    trial.withdraw(allocations[20].subject, reason="moved")
    trial.finish(reason="the season is over")


def complete_with_site_and_drop(trial, roster):
    """Enroll at a site and at home, with an arm that is dropped and secondary outcomes with missing values."""
    site_path = trial.path.with_name("north.tsna")
    trial.issue_site(site_path, "north", slots=24)
    with Experiment.open(site_path) as site:
        allocations = site.allocate_roster(f"p{number}" for number in range(700, 724))
        site.record_many({item.subject: compute_score(item.subject, item.arm) for item in allocations})
    trial.merge(site_path)
    run_to_finish(trial, roster, count=100, value=lambda subject, arm: compute_score(subject, arm, {"b": -9}))
    subjects = list(trial.subjects())
    trial.record_many({item.subject: item.outcome > 1 for item in subjects if item.position % 7}, outcome="passed")
    trial.record_many({item.subject: draw_noise(item.subject) for item in subjects}, outcome="weight")


def complete_with_early_stop(trial, roster):
    run_to_finish(trial, roster, count=40, value=lambda subject, arm: compute_score(subject, arm, {"a": 2}))


def complete_with_constant_outcome(trial, roster):
    run_to_finish(trial, roster, value=lambda subject, arm: 3 if arm == "a" else 1)


def complete_without_control(trial, roster):
    trial.record_many(
        {item.subject: draw_noise(item.subject) for item in trial.allocate_roster(roster) if item.arm != "c"}
    )
    trial.finish(reason="the season is over")


def complete_with_one_after_pilot(trial, roster):
    complete_one_at_a_time(trial, roster[: trial.design.pilot_size + 1])
    trial.finish(reason="the season is over")


def complete_with_secondary_outcomes(trial, roster):
    """Record every entered outcome, each missing for different subjects."""
    allocations = trial.allocate_roster(roster)
    for index, outcome in enumerate(trial.design.entered_outcomes):
        values = {item.subject: draw_noise(item.subject, index) + len(item.arm) / 4 for item in allocations}
        trial.record_many(dict(list(values.items())[5 * index : -3]), outcome=outcome.name)
    trial.finish(reason="the season is over")


def complete_with_recorded_arms(trial, roster):
    arms = {candidate.subject: "ac"[index % 2] for index, candidate in enumerate(roster[:20])}
    trial.record_allocations(arms, reason="a public lottery")
    trial.record_many({subject: compute_score(subject, arm) for subject, arm in arms.items()})
    run_to_finish(trial, roster[20:])


def complete_with_lost_members(trial, roster):
    trial.allocate_roster(roster)
    members = [(candidate.subject, member) for candidate in roster for member in candidate.members]
    trial.record_many({key: draw_noise(key) for index, key in enumerate(members) if index % 9})
    trial.finish(reason="the season is over")


class Scenario(NamedTuple):
    design_fields: dict
    roster: list
    complete: object = complete_trial


SCENARIOS = {
    "two arms": Scenario(BALANCED, build_pupils(40)),
    "periods": Scenario(TWO, build_pupils(80)),
    "paper": Scenario({**TWO, "method": "paper"}, build_pupils(80)),
    "three arms in strata": Scenario(
        {**THREE_ARMS, "pilot_fraction": 0.3, "strata": list_strata(3)}, build_pupils(240, 3)
    ),
    "unequal ratio": Scenario(
        {**THREE_ARMS, "method": "balanced", "ratio": [1, 2, 3], "baseline": "x"}, build_pupils(120, baseline=True)
    ),
    "pairs": Scenario({**BALANCED, "strata": list_strata(30)}, build_pupils(60, 30)),
    "small strata": Scenario({**THREE_ARMS, "strata": list_strata(30), "baseline": "x"}, build_pupils(150, 30, True)),
    "uncompared subjects": Scenario({**TWO, "strata": list_strata(12)}, build_pupils(60, 12), complete_one_at_a_time),
    "sparse strata": Scenario({**TWO, "strata": list_strata(55)}, build_pupils(60, 55), complete_one_at_a_time),
    "one subject after the pilot": Scenario(TWO, build_pupils(80), complete_with_one_after_pilot),
    "categories, gaps and a cap": Scenario(
        {**TWO, "baseline": BASELINES, "strata": list_strata(4), "cap": True}, add_baselines(build_pupils(260, 4))
    ),
    "too many baselines": Scenario({**BALANCED, "baseline": BASELINES}, add_baselines(build_pupils(40))),
    "binary": Scenario({**BALANCED, "binary": True}, build_pupils(60), complete_binary_trial),
    "large binary": Scenario({**BALANCED, "binary": True}, build_pupils(1100), complete_binary_trial),
    "site and drop": Scenario(
        {**THREE_ARMS, "outcome": ["y", Outcome("passed", binary=True), "weight"]},
        build_pupils(600),
        complete_with_site_and_drop,
    ),
    "early stop": Scenario({**BALANCED, "early_stop": True}, build_pupils(400), complete_with_early_stop),
    "take-up with attrition": Scenario(
        {**THREE_ARMS, "method": "balanced", "take_up": "took", "baseline": "x", "cap": True},
        build_pupils(150, baseline=True),
        complete_with_attrition,
    ),
    "clusters": Scenario(CLUSTERED, build_villages(21)),
    "clusters in strata": Scenario({**THREE_ARMS, "clustered": True, "strata": list_strata(2)}, build_villages(48, 2)),
    "paired clusters": Scenario({**CLUSTERED, "strata": list_strata(12)}, build_villages(24, 12)),
    "adaptive clusters in small strata": Scenario(
        {**TWO, "clustered": True, "strata": list_strata(15)},
        [
            Candidate(item.subject, f"s{min(index // 2, 14)}", members=item.members)
            for index, item in enumerate(build_villages(70))
        ],
    ),
    "equally weighted clusters": Scenario(
        {**CLUSTERED, "cluster_weight": "equal", "baseline": ["x", "sex"], "strata": list_strata(3)},
        [
            Candidate(item.subject, item.stratum, {name: item.baseline[name] for name in ("x", "sex")}, item.members)
            for item in add_baselines(build_villages(45, 3))
        ],
    ),
    "take-up in clusters": Scenario(
        {**CLUSTERED, "take_up": "took", "baseline": "x"}, build_villages(24, baseline=True)
    ),
    "factorial with composites and subgroups": Scenario(
        {
            "factors": {"seed": ["local", "hybrid"], "credit": ["no", "yes"]},
            "method": "balanced",
            "outcome": [
                Outcome("welfare", components=["income", "debt"], aggregate="index"),
                Outcome("income", label="Income", unit="USD", baseline="x", family="money", cap=True),
                Outcome("debt", goal="minimize", family="money"),
                Outcome("average", components=["income", "debt"]),
            ],
            "baseline": ["sex", "x"],
            "subgroups": ["sex"],
        },
        [
            Candidate(item.subject, baseline={name: item.baseline[name] for name in ("x", "sex")})
            for item in add_baselines(build_pupils(160))
        ],
        complete_with_secondary_outcomes,
    ),
    "recorded arms": Scenario(BALANCED, build_pupils(60), complete_with_recorded_arms),
    "members' baselines": Scenario(
        {**CLUSTERED, "baseline": Covariate("age", per_member=True)},
        [
            Candidate(item.subject, members={name: {"age": draw_noise(item.subject, name)} for name in item.members})
            for item in build_villages(20)
        ],
        complete_with_lost_members,
    ),
    "lost members": Scenario(
        {**CLUSTERED, "baseline": "x"}, build_villages(20, baseline=True), complete_with_lost_members
    ),
    "R syntax in names": Scenario({"treatment": R_SYNTAX, "control": "NA", "outcome": R_SYNTAX}, build_pupils(40)),
    "no variance": Scenario(BALANCED, build_pupils(20), complete_with_constant_outcome),
    "no effect": Scenario(BALANCED, build_pupils(20), complete_without_control),
}


def create_finished_trial(name, directory):
    """Run the scenario `name` in `directory`, and return the open trial."""
    design_fields, roster, complete = SCENARIOS[name]
    trial = Experiment.create(directory / "trial.tsna", Design(budget=len(roster), **design_fields), seed=1)
    complete(trial, roster)
    return trial
