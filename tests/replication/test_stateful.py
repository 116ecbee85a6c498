"""Random sequences of work at home, at sites and in copies, in which home is lost and restored from any backup."""

import shutil
from contextlib import ExitStack, suppress
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from tsna_sdk import Candidate, Design, Event, Experiment, FileError, Outcome, OutcomeConflict, WrongStage
from tsna_sdk.model.events import DerivedEvent
from tsna_sdk.stats import interim

pytestmark = pytest.mark.filterwarnings("ignore::tsna_sdk.UnconfirmedRestoreWarning")

indexes = st.integers(0, 99)
site_names = st.sampled_from(["north", "south"])
CHANGE_NAMES = ["enroll", "enroll", "correct", "rename", "withdraw", "note", "void", "harm", "correct_harm", "censor"]
changes = st.lists(st.sampled_from(CHANGE_NAMES), min_size=1, max_size=3)
OUTCOMES = ["score", Outcome("days", horizon_days=365)]
DESIGNS = [
    {"outcome": OUTCOMES, "early_stop": True},
    {"outcome": OUTCOMES, "method": "balanced", "early_stop": True},
    {"outcome": OUTCOMES, "treatment": ["a", "b", "d"]},
    {"outcome": OUTCOMES[::-1], "method": "balanced", "interim_looks": [0.1, 0.3]},
    {"outcome": OUTCOMES, "blinded": True, "interim_looks": [0.1, 0.3]},
]


class RecoveryMachine(RuleBasedStateMachine):
    """Every id and value is unique, so each can be traced through merges, and searched for in a file's bytes."""

    @initialize(kind=st.sampled_from(DESIGNS), seed=indexes)
    def create(self, kind, seed):
        self.stack, self.numbers = ExitStack(), count(1)
        # Lower the minimums, so that trials this small can drop arms and stop.
        patch = self.stack.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(interim, "MIN_OUTCOMES_TO_STOP", 2)
        patch.setattr(interim, "OUTCOMES_PER_SQUARED_SKEWNESS", 0)
        self.directory = Path(self.stack.enter_context(TemporaryDirectory()))
        self.home = Experiment.create(self.create_path(), Design(budget=90, baseline="before", **kind), seed=seed)
        self.site_paths, self.backups, self.copies = {}, [], []
        # By a site file's path, the events of home when it was issued.
        self.carried_events = {}
        self.home_at_last_issue = None
        self.values = {}
        self.write_backup()
        self.issue_site("north", 8)

    def create_path(self):
        return self.directory / f"file{next(self.numbers)}.tsna"

    def create_value(self, subject, offset=0):
        number = next(self.numbers)
        value = float(f"{offset + 100 + number * 7 % 5}.{number:04}7")
        self.values.setdefault(subject.rstrip("x"), []).append(value)
        return value

    def apply_changes(self, trial, names, index):
        """Change the subjects that `trial` allocated or, at home, any subject."""
        for name in names:
            rows = [row for row in trial.subjects(state="observed") if trial.site in (None, row.site)]
            subject = rows[index % len(rows)].subject if rows else None
            if name == "enroll" or not subject:
                self.enroll_wave(trial)
            elif name == "correct":
                trial.correct(subject, self.create_value(subject), reason="test")
            elif name == "rename":
                trial.amend(subject, id=f"{subject}x", reason="test")
            elif name == "withdraw":
                trial.withdraw(subject, reason="test")
            elif name == "void":
                self.void_new_subject(trial, should_withdraw=index % 2)
            elif name == "censor":
                self.record_censored_time(trial, subject, is_new_subject=index % 2)
            elif name == "correct_harm" and trial.list_adverse_events(subject):
                trial.correct_adverse_event(subject, 1, term=f"value {self.create_value(subject)}", reason="test")
            elif name in ("harm", "correct_harm"):
                trial.record_adverse_event(subject, term=f"value {self.create_value(subject)}", serious=True)
            else:
                trial.add_note(f"value {self.create_value(subject)}", subject=subject)

    def void_new_subject(self, trial, should_withdraw):
        subject = f"p{next(self.numbers)}"
        with suppress(WrongStage):
            trial.allocate(subject, baseline=self.create_value(subject), extend_pilot=True)
            trial.void(subject, reason="test")
            if should_withdraw:
                trial.withdraw(subject, reason="test")

    def record_censored_time(self, trial, subject, is_new_subject):
        with suppress(WrongStage, OutcomeConflict):
            if is_new_subject:
                subject = trial.allocate(f"p{next(self.numbers)}", extend_pilot=True).subject
            trial.record(subject, self.create_value(subject), outcome="days", censored=True)

    def enroll_wave(self, trial):
        with suppress(WrongStage):
            for _ in range(2):
                subjects = [f"p{next(self.numbers)}" for _ in range(4)]
                roster = [Candidate(subject, baseline=self.create_value(subject)) for subject in subjects]
                wave = trial.allocate_roster(roster, extend_pilot=True)
                offsets = {"b": -30, "d": -4, "treatment": 2}
                trial.record_many(
                    {item.subject: self.create_value(item.subject, offsets.get(item.arm, 0)) for item in wave}
                )

    @rule(name=site_names, slots=st.sampled_from([0, 8, 16]))
    def issue_site(self, name, slots):
        """Merge and reissue the site's file. A restored home that does not know the site gives it a second file."""
        status = self.home.status()
        path = self.site_paths[name] if name in status.sites else self.create_path()
        if path.exists():
            self.home.merge(path)
            status = self.home.status()
        free_slots = status.budget - status.allocated - sum(site.slots for site in status.sites.values())
        try:
            self.home.issue_site(path, name, slots=min(slots, free_slots), sealed=name == "south")
        except WrongStage:
            return
        except FileError as error:
            assert "The latest file" in str(error)
            return
        self.site_paths[name], self.carried_events[path] = path, list(self.home.events())
        self.home_at_last_issue = shutil.copy(self.home.path, self.create_path())

    @rule(index=indexes, names=changes, should_merge=st.booleans())
    def edit_site_file(self, index, names, should_merge):
        path = list(self.carried_events)[index % len(self.carried_events)]
        with Experiment.open(path) as site:
            self.apply_changes(site, names, index)
        if should_merge:
            self.home.merge(path)

    @rule(index=indexes, names=changes, should_view=st.booleans())
    def edit_home(self, index, names, should_view):
        self.apply_changes(self.home, names, index)
        if should_view and not self.home.status().blinded:
            self.home.estimate()

    @precondition(lambda self: self.home.design.interim_looks)
    @rule()
    def run_interim_analysis(self):
        with suppress(WrongStage):
            self.home.run_interim_analysis()

    @precondition(lambda self: self.home.design.blinded)
    @rule()
    def reveal_all(self):
        self.home.reveal_all(reason="test")

    @rule()
    def amend_design(self):
        self.home.amend_design(add_outcomes=[f"outcome{next(self.numbers)}"], reason="test")

    @precondition(lambda self: len(self.copies) < 2)
    @rule(index=indexes, names=changes)
    def edit_copy(self, index, names):
        self.copies.append(shutil.copy(self.home.path, self.create_path()))
        with Experiment.open(self.copies[-1]) as copy:
            self.apply_changes(copy, names, index)

    @rule()
    def write_backup(self):
        path = self.create_path()
        self.backups.append((path, self.home.backup(path).fingerprint))

    @rule(index=indexes)
    def restore_home(self, index):
        self.home.close()
        self.home = Experiment.restore(self.backups[index % len(self.backups)][0], self.create_path())

    @rule(index=indexes, is_reversed=st.booleans())
    def compare_with_home_that_was_never_lost(self, index, is_reversed):
        """Merge the same files into home as of its last issue, and into a backup from before then."""
        with Experiment.open(shutil.copy(self.home_at_last_issue, self.create_path())) as expected:
            known_ids = {event.id for event in expected.events()}
            paths = [path for path, events in self.carried_events.items() if find_last_issue(events).id in known_ids]
            backups = (
                path for path, fingerprint in self.list_backups_from(index) if expected.verify(fingerprint=fingerprint)
            )
            with Experiment.restore(next(backups), self.create_path()) as restored:
                for path in reversed(paths) if is_reversed else paths:
                    expected.merge(path)
                    restored.merge(path)
                assert summarize_trial(restored) == summarize_trial(expected)
                assert restored.verify()

    def list_backups_from(self, index):
        start = index % len(self.backups)
        return self.backups[start:] + self.backups[:start]

    def teardown(self):
        if not hasattr(self, "home"):
            return
        with self.stack, self.home:
            self.compare_with_home_that_was_never_lost(0, False)
            logs = [list(self.home.events()), *self.carried_events.values()]
            for path in [*self.carried_events, *self.copies]:
                with Experiment.open(path) as trial:
                    logs.append([event for event in trial.events() if trial.site in (None, event.site)])
                self.home.merge(path)
            end_blinding(self.home)
            assert self.home.verify()
            known_events = list(chain.from_iterable(logs))
            self.check_every_event_is_stored(known_events)
            self.check_every_value_is_stored(known_events)
            self.check_every_arm_is_kept(known_events)
            self.check_withdrawn_values_are_erased(known_events)
            for log in logs:
                self.check_entries_are_skipped_only_for_concurrent_ones(log)

    def check_every_event_is_stored(self, known_events):
        stored_ids = set(map(get_original_id, self.home.events()))
        assert [event for event in known_events if get_original_id(event) not in stored_ids] == []

    def check_every_value_is_stored(self, known_events):
        """Each value that any file has is in home's log if and only if no file has withdrawn its subject."""
        known_text, stored_text = (repr(list(events)) for events in (known_events, self.home.events()))
        withdrawn_ids = list_withdrawn_ids(known_events)
        for subject, values in self.values.items():
            known_values = [value for value in map(str, values) if value in known_text]
            expected_values = [] if subject in withdrawn_ids else known_values
            assert [value for value in known_values if value in stored_text] == expected_values

    def check_every_arm_is_kept(self, known_events):
        """A sealed site's file and a blinded listing have no arms."""
        arms = {event.id: event.arm for event in self.home.events() if event.type == "subject_allocated"}
        for event in known_events:
            if event.type == "subject_allocated":
                assert event.arm in (None, arms[event.id])

    def check_entries_are_skipped_only_for_concurrent_ones(self, log):
        """Home applies each readable entry of `log` on a subject, unless it has an entry that `log` lacks."""
        log_ids = {event.id for event in log}
        applied_events = [event for event in self.home.events() if event.type != "event_skipped"]
        applied_ids = {event.id for event in applied_events}
        for event in log:
            if event.subject_id and event.id not in applied_ids and event.id == get_original_id(event):
                history_ids = {other.id for other in self.home.history(event.subject_id.rstrip("x"))} & applied_ids
                assert event.is_erased or history_ids - log_ids, event

    def check_withdrawn_values_are_erased(self, known_events):
        content = self.home.path.read_bytes()
        for subject in list_withdrawn_ids(known_events):
            assert self.home.subject(subject).state in ("withdrawn", "void")
            assert [value for value in self.values[subject] if str(value).encode() in content] == []


def get_original_id(event):
    """Return the id of `event` or, if it stores an event that a merge did not apply, the id of that one."""
    return event.skipped_id if event.type == "event_skipped" else event.id


def list_withdrawn_ids(events):
    return {event.subject.rstrip("x") for event in events if event.type == "subject_withdrawn"}


def end_blinding(trial):
    if trial.design.blinded:
        trial.reveal_all(reason="test")


def find_last_issue(events):
    return next(event for event in reversed(events) if event.type == "site_issued")


def summarize_trial(trial):
    """End any blinding, and return the subjects, their adverse events, the status, each decision and the result."""
    end_blinding(trial)
    events = (event for event in trial.events() if isinstance(event, DerivedEvent))
    decisions = [event.model_dump(exclude={*Event.model_fields, "source"} - {"type"}) for event in events]
    status = trial.status().model_dump(exclude={"sites", "sequence"})
    return list(trial.subjects()), trial.list_adverse_events(), status, decisions, trial.estimate()


TestRecovery = pytest.mark.slow(RecoveryMachine.TestCase)
TestRecovery.settings = settings(max_examples=8, stateful_step_count=20, deadline=None, derandomize=True, database=None)
