"""Pairs of blinded trials that have the same subjects and entries, and differ only in their seeds and so their arms."""

import inspect
import re
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from tsna_sdk import Design, Experiment, Outcome, TsnaError

SEEDS = ("1", "2")
DESIGNS = {
    "adaptive": Design(
        budget=40,
        blinded=True,
        treatment="drug",
        control="placebo",
        outcome=["score", Outcome("weight", due_days=(0, 3))],
        interim_looks=[0.3, 0.5],
        baseline=["age", "sex"],
        subgroups=["sex"],
        strata=["young", "old"],
        cost={"drug": 9, "placebo": 2},
    ),
    "clusters": Design(
        budget=40,
        blinded=True,
        treatment=["high", "low"],
        method="balanced",
        ratio=[1, 1, 2],
        outcome=["score", "weight"],
        binary=True,
        clustered=True,
        cost=5,
        funds=200,
        interim_looks=[0.3],
    ),
    "survival": Design(
        budget=40, blinded=True, outcome=[Outcome("score", horizon_days=2), "weight"], interim_looks=[0.3, 0.5]
    ),
}
OBSERVED_ID, PENDING_ID = "n1", "n25"
# Times, files' sizes, and the random origins, salts and hashes, which differ between any two trials.
_VOLATILE_PATTERN = re.compile(
    r"datetime\.datetime\([^)]*\)|\d{4}-\d\d-\d\d|\d\d:\d\d(:\d\d(\.\d+)?)?|(?<![.\w])(0x)?[0-9a-f]{12,}\b"
    r"| *[\d.]+ kB *"
)


def remove_volatile_text(text):
    return _VOLATILE_PATTERN.sub("*", text)


def _enroll_subjects(site, numbers):
    design = site.design
    for number in numbers:
        name, member = f"n{number}", "m1" if design.clustered else None
        site.allocate(
            name,
            stratum=design.strata[number % 2] if design.strata else None,
            baseline={"age": 30 + number * 7 % 23, "sex": "fm"[number % 3 == 0]} if design.baselines else None,
            members=["m1"] * design.clustered,
        )
        if number < 24:
            score = number % 3 == 0 if design.binary else (1 + number**3 % 29) / 10
            site.record(name, {"score": score, "weight": 60 + number % 11}, member=member)
        if number % 6 == 1:
            site.record_adverse_event(name, term="rash", serious=number < 10, member=member)


def _run_trial(design, seed, stage):
    """Create home.tsna and north.tsna, with each kind of entry that a report counts by arm."""
    with Experiment.create("home.tsna", design, seed=seed, operator="coordinator") as home:
        for numbers in (range(16), range(16, 28)):
            home.issue_site("north.tsna", "north", slots=len(numbers) + 2)
            with Experiment.open("north.tsna", operator="nurse") as site:
                _enroll_subjects(site, numbers)
            home.merge("north.tsna")
            if numbers.start == 0:
                home.run_interim_analysis()
        member = "m1" if design.clustered else None
        home.correct("n2", 1, reason="a typo", member=member)
        home.withdraw("n3", reason="moved away")
        home.withdraw("n4", reason="moved away", keep_data=True)
        home.reveal("n5", reason="a rash")
        home.mark_missing("n26", reason="not found")
        home.void("n27", reason="entered twice")
        home.exclude("x1", reason="too young")
        home.backup("backup.tsna")
        if stage == "finished":
            home.issue_site("north.tsna", "north")
            home.finish(reason="out of time")
        with Experiment.open("north.tsna", operator="nurse") as site:
            site.add_note("not merged yet")
    Path("table.csv").write_text("id,arm,score\nn1,drug,0.1\nn6,placebo,\nn24,drug,1\n", "utf-8")


def create_twins(directory, design_name, stage):
    """Return each twin's directory, at the `stage` enrolling or finished. Each pair is created once in a run."""
    directories = [directory / f"twins-{design_name}-{stage}" / seed for seed in SEEDS]
    for twin_directory in directories:
        if not twin_directory.exists():
            twin_directory.mkdir(parents=True)
            with chdir(twin_directory):
                _run_trial(DESIGNS[design_name], twin_directory.name, stage)
    return directories


def read_output_files(directory):
    """Return the text of each file in `directory`, other than the trials' own and a committee's closed report."""
    paths = (path for path in sorted(directory.rglob("*")) if path.is_file() and path.name != "closed.html")
    paths = (path for path in paths if ".tsna" not in path.name)
    return {
        path.relative_to(directory).as_posix(): remove_volatile_text(path.read_text("utf-8", "replace"))
        for path in paths
    }


def describe_call(function, samples):
    """Call `function` with the `samples` that its required parameters name, and return its result or error as text."""
    parameters = inspect.signature(function).parameters.values()
    required = [item for item in parameters if item.default is item.empty and not str(item).startswith("*")]
    try:
        result = function(**{item.name: samples[item.name] for item in required})
        result = list(result) if isinstance(result, Iterator) else result
    except TsnaError as error:
        result = error
    return remove_volatile_text(f"{result!r}\n{result}")
