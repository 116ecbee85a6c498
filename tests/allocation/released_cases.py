"""Random designs, run through the public API to the first wave after the pilot.

With a released version on the path, `python tests/allocation/released_cases.py COUNT` prints what released.json holds.
"""

import hashlib
import json
import random
import sys
import tempfile
from pathlib import Path

from tsna_sdk import Candidate, Design, Experiment

BASELINE_NAMES = ["income", "region", "age", "sex"]


def generate_design(rng):
    arm_count, has_large_pilot = rng.choice([2, 2, 3]), rng.random() < 0.4
    is_clustered = rng.random() < 0.3
    return Design(
        budget=700 if has_large_pilot else rng.choice([60, 150]),
        pilot_fraction=0.35 if has_large_pilot else rng.choice([None, 0.4]),
        treatment=["a", "b"][: arm_count - 1],
        method=rng.choice(["field", "paper"]) if arm_count == 2 else "field",
        strata=[f"s{index}" for index in range(rng.choice([0, 3, 25]))],
        baseline=rng.sample(BASELINE_NAMES, rng.choice([2, 4] if has_large_pilot else [0, 1, 2])),
        clustered=is_clustered,
        cluster_weight=rng.choice(["members", "equal"]) if is_clustered else "members",
        cap=rng.random() < 0.2,
    )


def generate_subject(rng, design, index):
    """Return a candidate, and its expected outcome."""
    income, region, age = round(rng.gauss(0, 1), 3), rng.randrange(4), rng.randrange(18, 70)
    baselines = {
        "income": income if rng.random() < 0.85 else None,
        "region": ["north", "south", "east", "west"][region] if rng.random() < 0.95 else None,
        "age": age,
        "sex": rng.choice(["f", "m"]),
    }
    stratum = rng.choice(design.strata) if design.strata else None
    members = [f"m{member}" for member in range(rng.randint(1, 4))] if design.clustered else ()
    candidate = Candidate(f"p{index}", stratum, {name: baselines[name] for name in design.baselines} or None, members)
    return candidate, income + region + age / 20 + len(stratum or "")


def record_outcomes(trial, allocations, subjects):
    """Record each allocation's outcome, apart from 5% that are missing."""
    outcomes, missing_subjects = {}, []
    for allocation in allocations:
        (candidate, mean), rng = subjects[allocation.subject], random.Random(allocation.subject)
        sd = {"a": 2, "b": 0.7}.get(allocation.arm, 1)
        if rng.random() < 0.05:
            missing_subjects.append(allocation.subject)
            continue
        for key in [(allocation.subject, member) for member in candidate.members] or [allocation.subject]:
            outcomes[key] = round(mean + sd * rng.lognormvariate(0, 0.6), 3)
    trial.mark_many_missing(missing_subjects, reason="not found")
    trial.record_many(outcomes)


def allocate_at_site(trial, directory, candidates):
    trial.issue_site(directory / "site.tsna", "east", slots=len(candidates))
    with Experiment.open(directory / "site.tsna") as site:
        allocations = [
            site.allocate(item.subject, stratum=item.stratum, baseline=item.baseline, members=item.members)
            for item in candidates
        ]
    trial.merge(directory / "site.tsna")
    return allocations


def run_case(seed, directory):
    """Return the shares and SDs that the pilot gives, and a digest of every subject's arm."""
    rng = random.Random(seed)
    design = generate_design(rng)
    subjects = {f"p{index}": generate_subject(rng, design, index) for index in range(design.budget)}
    roster = [candidate for candidate, _ in subjects.values()]
    with Experiment.create(directory / "trial.tsna", design, seed=seed) as trial:
        pilot = []
        if len(design.strata) < 10 and rng.random() < 0.5:
            site_size = min(design.pilot_size // 2, 16)
            pilot, roster = allocate_at_site(trial, directory, roster[:site_size]), roster[site_size:]
        pilot += trial.allocate_roster(roster)
        record_outcomes(trial, pilot, subjects)
        status = trial.status()
        trial.allocate_roster(roster, count=design.budget // 5)
        arms = " ".join(f"{subject.subject}:{subject.arm}" for subject in trial.subjects())
    return {
        "figures": [status.pi_hat, *status.shares.values(), *status.pilot_sds.values()],
        "arms": hashlib.sha256(arms.encode()).hexdigest()[:16],
    }


if __name__ == "__main__":
    lines = []
    for case_seed in range(int(sys.argv[1])):
        with tempfile.TemporaryDirectory() as temporary_directory:
            lines.append(json.dumps(run_case(case_seed, Path(temporary_directory))))
    print("[", ",\n".join(lines), "]", sep="\n")
