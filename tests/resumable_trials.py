"""Collection scripts that can be run again from the top, for the tests that interrupt them."""

import multiprocessing
from dataclasses import astuple
from itertools import islice

from tests.helpers import draw_outcome
from tsna_sdk import Candidate, Design, Experiment
from tsna_sdk.tables import import_outcomes


def run_two_arm_trial(path, acknowledge):
    """Run a trial by single calls, rosters and imports. Call `acknowledge` with the sequence after each step."""
    with Experiment.create(path, Design(budget=24), seed=7, resume=True) as trial:
        acknowledge(trial.status().sequence)

        def acknowledge_result(result):
            acknowledge(trial.status().sequence)
            return result

        for wave, (singles, rest) in enumerate([(3, 7), (4, 10)]):
            for number in range(singles):
                allocation = acknowledge_result(trial.allocate(f"single-{wave}-{number}"))
                acknowledge_result(trial.record(allocation.subject, draw_outcome(allocation.subject, allocation.arm)))
            listed = acknowledge_result(trial.allocate_roster([f"listed-{wave}-{number}" for number in range(rest)]))
            export = path.with_name("export.csv")
            export.write_text(
                "id,outcome\n"
                + "".join(
                    f"{allocation.subject},{draw_outcome(allocation.subject, allocation.arm)}\n"
                    for allocation in listed
                ),
                "utf-8",
            )
            assert acknowledge_result(import_outcomes(trial, export)).written
        return [astuple(subject)[:5] for subject in trial.subjects()]


def run_clustered_trial(path, acknowledge):
    """Run a clustered trial with three arms and two outcomes, in three waves. The arm b is dropped."""
    design = Design(budget=180, treatment=["a", "b"], outcome=["y", "z"], clustered=True, pilot_fraction=0.6)
    roster = [Candidate(f"v{number}", members=["h1", "h2"]) for number in range(180)]
    with Experiment.create(path, design, seed=7, resume=True) as trial:
        for total in (108, 135, 180):
            if count := max(total - trial.status().allocated, 0):
                trial.allocate_roster(roster, count=count)
            acknowledge(trial.status().sequence)
            rows = [
                f"{subject.subject},{member},{number % 5 - 9 * (subject.arm == 'b')},{number}\n"
                for number, subject in enumerate(islice(trial.subjects(), total))
                for member in ("h1", "h2")
            ]
            path.with_name("export.csv").write_text("cluster,member,y,z\n" + "".join(rows), "utf-8")
            assert import_outcomes(trial, path.with_name("export.csv")).written
            acknowledge(trial.status().sequence)
        assert trial.status().arms["b"].dropped
        return [astuple(subject)[:5] for subject in trial.subjects()]


def get_process_context():
    """Return a forkserver context that preloads the slow imports, or a spawn context if there is no forkserver."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.resumable_trials", "scipy.special", "chardet", "pytest"])
    return context
