"""Random sequences of calls, checked against an independent model of the recorded values."""

import re
import statistics
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from pytest import approx

from tsna_sdk import Candidate, Design, Experiment, InvalidInput, OutcomeConflict, SubjectOut, WrongStage, report
from tsna_sdk.stats import interim

values = st.integers(-400, 400).map(lambda tenths: tenths / 10)
indexes = st.integers(0, 99)
outcomes = st.sampled_from(["y", "y", "y", "z"])
DESIGNS = [
    {"method": "paper"},
    {"method": "field"},
    {"method": "balanced", "ratio": [2, 1]},
    {"treatment": ["a", "b"]},
    {"treatment": ["a", "b", "d"], "keep_control": False, "early_stop": True},
]


class TrialMachine(RuleBasedStateMachine):
    @initialize(kind=st.sampled_from(DESIGNS), clustered=st.booleans(), budget=st.integers(13, 40), seed=indexes)
    def create(self, kind, clustered, budget, seed):
        # Lower the minimums, so that trials this small can drop arms and stop.
        self.saved_minimums = interim.MIN_OUTCOMES_TO_STOP, interim.OUTCOMES_PER_SQUARED_SKEWNESS
        interim.MIN_OUTCOMES_TO_STOP, interim.OUTCOMES_PER_SQUARED_SKEWNESS = 2, 0
        self.directory = TemporaryDirectory()
        self.design = Design(budget=budget, outcome=["y", "z"], clustered=clustered, **kind)
        self.trial = Experiment.create(Path(self.directory.name, "t.tsna"), self.design, seed=seed)
        self.arms, self.values = {}, {"y": {}, "z": {}}
        # All are keyed by a subject's first id.
        self.ids, self.void, self.withdrawn, self.excluded, self.recorded = {}, set(), set(), set(), set()
        self.budget = budget
        self.allocate_roster(0, False, None)

    def list_members(self, subject):
        return [f"h{number}" for number in range(1 + int(subject) % 3)] if self.design.clustered else []

    def list_units(self):
        active = [subject for subject in self.arms if subject not in self.void | self.withdrawn]
        return [(subject, member) for subject in active for member in self.list_members(subject) or [None]]

    def list_rows(self):
        """Return the subjects that are not void, under their first ids."""
        rows = list(self.trial.subjects())
        assert {row.subject: row.arm for row in rows} == {self.ids.get(id, id): arm for id, arm in self.arms.items()}
        rows = [replace(row, subject=row.subject.rstrip("x")) for row in rows]
        for state, expected in (("void", self.void), ("withdrawn", self.withdrawn)):
            assert {row.subject for row in rows if row.state == state} == expected
        return [row for row in rows if row.state != "void"]

    def track_allocations(self, allocations):
        for allocation in allocations:
            first_id = allocation.subject.rstrip("x")
            assert first_id not in self.void | self.withdrawn | self.excluded
            assert allocation.repeat == (first_id in self.arms)
            assert allocation.arm_probability > 0
            assert self.arms.setdefault(first_id, allocation.arm) == allocation.arm

    def select_unit(self, index):
        return self.list_units()[index % len(self.list_units())]

    @rule(index=indexes, extend=st.booleans())
    def allocate(self, index, extend):
        with suppress(WrongStage, SubjectOut):
            self.track_allocations([self.trial.allocate(index, extend_pilot=extend, members=self.list_members(index))])

    @rule(index=indexes, extend=st.booleans(), count=st.none() | st.integers(1, 9))
    def allocate_roster(self, index, extend, count):
        roster = [Candidate(number, members=self.list_members(number)) for number in range(index, index + 9)]
        self.track_allocations(self.trial.allocate_roster(roster, extend_pilot=extend, count=count))

    @precondition(list_units)
    @rule(index=indexes, value=values, outcome=outcomes)
    def record_or_correct(self, index, value, outcome):
        subject, member = self.select_unit(index)
        try:
            self.trial.record(subject, value, outcome=outcome, member=member)
        except OutcomeConflict:
            self.trial.correct(subject, value, outcome=outcome, member=member, reason="test")
        self.values[outcome][subject, member] = value
        self.recorded.add(subject)

    @rule(first=values, outcome=outcomes, limit=st.sampled_from([6, 99]))
    def record_many(self, first, outcome, limit):
        pending_units = [unit for unit in self.list_units() if unit not in self.values[outcome]][:limit]
        new_values = {
            unit: (first + 7 * offset) % 11 - 30 * (self.arms[unit[0]] == "b")
            for offset, unit in enumerate(pending_units)
        }
        self.trial.record_many(
            {unit if unit[1] else unit[0]: value for unit, value in new_values.items()}, outcome=outcome
        )
        self.values[outcome] |= new_values
        self.recorded |= {subject for subject, _ in new_values}

    @precondition(list_units)
    @rule(index=indexes, outcome=outcomes, call=st.sampled_from(["mark_missing", "mark_pending"]))
    def retract_value(self, index, outcome, call):
        subject, member = self.select_unit(index)
        with suppress(WrongStage):
            getattr(self.trial, call)(subject, outcome=outcome, member=member, reason="test")
            self.values[outcome].pop((subject, member), None)

    @precondition(list_units)
    @rule(index=indexes, keep_data=st.booleans())
    def void_or_withdraw(self, index, keep_data):
        subject, _ = self.select_unit(index)
        if subject not in self.recorded and index % 3:
            self.trial.void(subject, reason="test")
            self.void.add(subject)
            return
        self.trial.withdraw(subject, keep_data=keep_data, reason="test")
        self.withdrawn.add(subject)
        for outcome, unit_values in self.values.items():
            self.values[outcome] = {
                unit: value for unit, value in unit_values.items() if keep_data or unit[0] != subject
            }

    @rule(index=indexes)
    def amend_or_screen(self, index):
        name = str(index)
        if name in self.arms and name not in self.void | self.withdrawn:
            self.ids[name] = self.trial.amend(name, id=self.ids.get(name, name) + "x", reason="test").subject
        elif name not in self.arms:
            (self.trial.readmit if name in self.excluded else self.trial.exclude)(name, reason="test")
            self.excluded ^= {name}

    @rule(budget=st.integers(7, 60))
    def change_plan(self, budget):
        with suppress(WrongStage, InvalidInput):
            if budget == 7:
                self.trial.close_enrollment(reason="test")
            else:
                self.trial.set_budget(budget, reason="test")
                self.budget = budget

    @rule()
    def close_pilot(self):
        with suppress(WrongStage):
            self.trial.close_pilot(reason="test")

    @precondition(lambda self: len(self.values["y"]) > 20)
    @rule()
    def finish(self):
        self.trial.finish(reason="test")

    @rule()
    def reopen(self):
        self.trial.close()
        self.trial = Experiment.open(self.trial.path)

    def group_values(self, outcome):
        subject_values = {}
        for (subject, _), value in self.values[outcome].items():
            subject_values.setdefault(subject, []).append(value)
        return subject_values

    @invariant()
    def check_rows_and_counts(self):
        rows, status, subject_values = self.list_rows(), self.trial.status(), self.group_values("y")
        assert len(rows) == status.allocated <= status.budget == self.budget
        assert status.excluded == len(self.excluded)
        assert status.pending == sum(row.state == "pending" for row in rows)
        assert status.other_outcomes["z"].observed == len(self.values["z"])
        for row in rows:
            if row.state != "pending" or not self.design.clustered:
                assert row.outcome == (
                    approx(statistics.mean(subject_values[row.subject])) if row.subject in subject_values else None
                )
        for name, arm in status.arms.items():
            observed = [row.outcome for row in rows if row.outcome is not None and row.arm == name]
            assert arm.variance == (approx(statistics.variance(observed), abs=1e-9) if len(observed) > 1 else None)
            assert arm.dropped == (status.shares[name] == 0) or self.design.method == "paper"

    def find_last_periods(self):
        """Return the last period in which each dropped arm enrolled."""
        drops = [event for event in self.trial.events() if event.type == "arms_dropped"]
        return {arm: period for period, event in enumerate(drops, 1) for arm in event.arms}

    @invariant()
    def check_no_allocation_after_drop(self):
        last_periods = self.find_last_periods()
        assert all(row.period <= last_periods.get(row.arm, row.period) for row in self.list_rows())

    @invariant()
    def check_recommendation_is_current(self):
        assert self.trial.status().recommendation in (None, self.trial.estimate())

    @invariant()
    def check_comparisons(self):
        """Check each effect, also after drops, if every arm has two outcomes in the first block."""
        for outcome in self.values:
            blocks, comparisons = self.group_by_block(outcome), self.trial.estimate(outcome).comparisons
            if not blocks or min(map(len, blocks[0].values())) < 2:
                continue
            effects = fit_effects(blocks, self.design.control)
            for arm, comparison in comparisons.items():
                assert comparison.effect == approx(effects[arm], abs=1e-6)
                if len(blocks) == 1:
                    variance = sum(compute_mean_variance(blocks[0][name]) for name in (arm, self.design.control))
                    assert comparison.standard_error == approx(variance**0.5, abs=1e-6)

    def group_by_block(self, outcome):
        """Return, for each block, the values of each subject by enrolling arm. Only `field` blocks by period."""
        subject_values, last_periods, blocks = self.group_values(outcome), self.find_last_periods(), {}
        for row in self.list_rows():
            if row.subject in subject_values:
                period = row.period if self.design.method == "field" else 0
                arms = [arm for arm in self.design.arms if period <= last_periods.get(arm, period)]
                blocks.setdefault(period, {arm: [] for arm in arms})[row.arm].append(subject_values[row.subject])
        return [blocks[period] for period in sorted(blocks)]

    def check_flow_diagram(self):
        page = report.write_report(self.trial, self.trial.path.with_suffix(".html")).read_text(encoding="utf-8")
        top, *branches = page.partition('class="flow"')[2].partition("</section>")[0].split('class="branch"')
        counts = [len(self.arms) + len(self.excluded), len(self.excluded)] if self.excluded else []
        assert list(map(int, re.findall(r"n = (\d+)", top))) == [*counts, len(self.arms)]
        for arm, branch in zip(self.design.arms, branches, strict=True):
            allocated, *parts = map(int, re.findall(r"n = (\d+)", branch))
            assert allocated == sum(parts) == list(self.arms.values()).count(arm)
            assert parts[-1] == sum(row.outcome is not None and row.arm == arm for row in self.list_rows())

    def teardown(self):
        if hasattr(self, "trial"):
            with self.directory, self.trial:
                self.check_flow_diagram()
                verification = self.trial.verify()
            interim.MIN_OUTCOMES_TO_STOP, interim.OUTCOMES_PER_SQUARED_SKEWNESS = self.saved_minimums
            assert verification
            assert not verification.under_older_rules


def fit_effects(blocks, control):
    """Return each treatment's coefficient in a regression on arms and blocks, with inverse-share weights."""
    treatments, rows = [arm for arm in blocks[0] if arm != control], []
    for block_index, block in enumerate(blocks):
        block_size = sum(map(len, block.values()))
        for arm, subjects in block.items():
            indicators = [arm == name for name in treatments] + [block_index == index for index in range(len(blocks))]
            for value in chain.from_iterable(subjects):
                weight = block_size / len(subjects) / len(block)
                rows.append(np.array([*indicators, value]) * weight**0.5)
    matrix = np.array(rows)
    return dict(zip(treatments, np.linalg.lstsq(matrix[:, :-1], matrix[:, -1])[0], strict=False))


def compute_mean_variance(subjects):
    """Return the CR2 variance of the mean of the members of `subjects`."""
    size = sum(map(len, subjects))
    mean = sum(map(sum, subjects)) / size
    return sum(((sum(members) - len(members) * mean) / size) ** 2 / (1 - len(members) / size) for members in subjects)


TestTrial = pytest.mark.slow(TrialMachine.TestCase)
TestTrial.settings = settings(max_examples=50, stateful_step_count=35, deadline=None, derandomize=True, database=None)
