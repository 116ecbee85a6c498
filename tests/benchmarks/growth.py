"""How each step's time grows at ten times the arms, outcomes, members or sites."""

import random
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.measuring import measure_seconds
from tsna_sdk import Candidate, Design, Experiment, report, tables

SIZES = {"arms": (2, 20), "outcomes": (4, 40), "members": (8, 80), "sites": (3, 30)}
SUBJECTS, CLUSTERS, AT_A_SITE = 1_000, 100, 40


def _measure_steps(directory, arms=2, outcomes=1, members=0, sites=0):
    """Return each step's seconds, in one season."""
    names, units = [f"score_{number}" for number in range(outcomes)], CLUSTERS if members else SUBJECTS
    design = Design(
        budget=units + AT_A_SITE * sites,
        treatment=[f"arm {number}" for number in range(1, arms)],
        outcome=names,
        method="balanced",
        baseline="before",
        clustered=bool(members),
    )
    roster = [Candidate(f"s{n}", None, random.random(), [f"m{m}" for m in range(members)]) for n in range(units)]
    rows = [
        [item.subject, member, *(f"{random.gauss(400, 50):.2f}" for _ in names)]
        for item in roster
        for member in item.members or [""]
    ]
    (directory / "export.csv").write_text("\n".join(map(",".join, [["id", "member", *names], *rows])), encoding="utf-8")
    with Experiment.create(directory / "t.tsna", design) as trial:
        times = {"roster": measure_seconds(trial.allocate_roster, roster)}
        times["import"] = measure_seconds(tables.import_outcomes, trial, directory / "export.csv")
        for number in range(sites):
            path = directory / f"site{number}.tsna"
            times["issue"] = measure_seconds(lambda: trial.issue_site(path, path.stem, slots=AT_A_SITE))  # noqa: B023
            with Experiment.open(path) as site:
                wave = site.allocate_roster(f"{number}-{n}" for n in range(AT_A_SITE))
                site.record_many({item.subject: random.gauss(400, 50) for item in wave})
            times["merge"] = measure_seconds(trial.merge, path)
        return times | {
            "status": measure_seconds(trial.status),
            "result": measure_seconds(lambda: (trial.estimate(), trial.estimate_others())),
            "export": measure_seconds(tables.export, trial, directory / "t.csv"),
            "report": measure_seconds(report.write_report, trial, directory / "t.html"),
            "package": measure_seconds(report.write_package, trial, directory / "package"),
            "backup": measure_seconds(trial.backup, directory / "b.tsna"),
            "verify": measure_seconds(trial.verify),
        }


def measure_step_times(parent):
    """Return, for each thing that grows, each step's seconds at the smaller size and at the larger."""

    def measure_season(**size):
        with TemporaryDirectory(dir=parent) as directory:
            return _measure_steps(Path(directory), **size)

    # The first season also loads what the steps need.
    measure_season(sites=1)
    return {name: [measure_season(**{name: count}) for count in counts] for name, counts in SIZES.items()}
