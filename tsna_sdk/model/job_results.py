"""The results of an import, a verification, a merge and a restore."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import Field, InstanceOf

from tsna_sdk.model.formatting import format_count, format_lines, format_list
from tsna_sdk.model.records import Readable
from tsna_sdk.model.remedies import Message
from tsna_sdk.model.subjects import Allocation

Progress = Callable[[int, int], object]
"""Called during long jobs with the work done and the work in all."""
# Kept as it is given, since pydantic would turn a Message into a plain string.
Text = InstanceOf[str]


@dataclass(frozen=True)
class Problem:
    """An item of a batch that was rejected, and the reason.

    Attributes:
        rows: The table's rows that it concerns, numbered as a spreadsheet shows them.
        subject: The id that it concerns, if there is one.
        message: What is wrong, and what to do. It is a `Message` if it has remedies.

    Example:
        >>> print(Problem((3, 9), "plot-1", "These rows disagree."))
        Rows 3, 9: These rows disagree.
    """

    rows: tuple[int, ...]
    subject: str | None
    message: str

    def __str__(self) -> str:
        if not self.rows:
            return self.message
        shown = ", ".join(map(str, self.rows[:5])) + (", ..." if len(self.rows) > 5 else "")
        return Message("Rows " if len(self.rows) > 1 else "Row ", shown, ": ", self.message)


class Intake(Readable):
    """The result of importing a table. If it was not `written`, the counts are what would change.

    Attributes:
        new: Outcomes recorded.
        unchanged: Outcomes that were stored already, or that someone has since changed by hand.
        corrected: Outcomes replaced.
        missing: Subjects marked missing.
        pending: Subjects of the whole trial whose outcomes are still due.
        problems: The rows that were rejected.
        notes: How the table was read, and what to check.
        written: Whether the changes were saved.
        column_note: The one of `notes` that names the columns that were read.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.allocate_roster(["plot-1", "plot-2"])
        >>> _ = Path("endline.csv").write_text("id,outcome\\nplot-1,412\\n", "utf-8")
        >>> print(tables.import_outcomes(trial, "endline.csv"))
        1 new, 0 unchanged, 0 missing, 1 still pending, 0 problems
    """

    new: int = 0
    unchanged: int = 0
    corrected: int = 0
    missing: int = 0
    pending: int = 0
    problems: list[Problem] = []
    notes: list[Text] = []
    written: bool = False
    column_note: str | None = Field(default=None, exclude=True, repr=False)

    @property
    def other_notes(self) -> list[str]:
        """The notes without `column_note`, for a screen that already shows the columns."""
        return [note for note in self.notes if note != self.column_note]

    def __str__(self) -> str:
        corrected = f"{self.corrected:,} corrected, " if self.corrected else ""
        return (
            f"{self.new:,} new, {corrected}{self.unchanged:,} unchanged, {self.missing:,} missing, "
            f"{self.pending:,} still pending, {format_count(len(self.problems), 'problem')}"
        )


class Verification(Readable):
    """The result of checking a trial. It is false if the check failed.

    Attributes:
        ok: Whether the trial is sound.
        events: How many events the log has.
        fingerprint: A short hash that pins the whole log.
        problem: What is wrong, if anything.
        first_bad_event: The first event at fault, if the log itself is.
        repaired: Whether the derived tables were rebuilt first.
        under_older_rules: Results that another version of the rules made, which only the hash chain checks.
        superseded: Results that a later one replaced, which only the hash chain checks.
        merged: Results that another home derived from its own data, which only the hash chain checks.
        from_erased_data: Results that used a value that has since been erased, which only the hash chain checks.
        erased: Events whose personal fields a withdrawal erased.
        erased_old_format: Those of them from format 1 or 2, which only a fingerprint from after the erasure pins.
        replayed: Whether the draws and results were derived again. A backup checks only the pages and the hash chain.

    Example:
        >>> print(Experiment.create("maize.tsna", Design(budget=40)).verify())
        Verified 1 event. Fingerprint: 1-...
    """

    ok: bool
    events: int
    fingerprint: str
    problem: Text | None = None
    first_bad_event: int | None = None
    repaired: bool = False
    under_older_rules: int = 0
    superseded: int = 0
    merged: int = 0
    from_erased_data: int = 0
    erased: int = 0
    erased_old_format: int = 0
    replayed: bool = True

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if self.problem:
            return Message("Verification failed. ", self.problem)
        sentences = ["Rebuilt the derived tables from the log."] if self.repaired else []
        sentences.append(
            f"Verified {'' if self.replayed else 'the hash chain of '}{format_count(self.events, 'event')}."
        )
        if self.under_older_rules:
            results = format_count(self.under_older_rules, "result")
            sentences.append(f"Checked {results} of older rules by the hash chain alone.")
        if self.superseded:
            sentences.append(f"Checked {format_count(self.superseded, 'superseded result')} by the hash chain alone.")
        if self.merged:
            sentences.append(f"Checked {format_count(self.merged, 'merged result')} by the hash chain alone.")
        if self.erased:
            sentences.append(f"Withdrawals erased data from {format_count(self.erased, 'event')}.")
        if self.from_erased_data:
            results = format_count(self.from_erased_data, "result")
            sentences.append(f"Checked {results} that used those data by the hash chain alone.")
        if self.erased_old_format:
            events = format_count(self.erased_old_format, "erased event")
            sentences.append(
                f"Only a fingerprint from after the erasure pins the log up to {events} of an older format."
            )
        return " ".join([*sentences, f"Fingerprint: {self.fingerprint}"])


class Merge(Readable):
    """What a merge added from a site's file or a copy.

    Attributes:
        allocations: Subjects that only the copy had allocated.
        outcomes: Outcomes recorded.
        corrections: Outcomes replaced.
        missing: Subjects marked missing.
        notes: Notes added.
        amendments: Subjects voided, amended, excluded or readmitted, and changes of plan.
        withdrawals: Subjects or members withdrawn.
        unblindings: Sealed subjects unblinded.
        adverse_events: Adverse events recorded, corrected or retracted.
        recovered: Events that were copied, with their hashes, from a later log of home. The other counts include them.
        rebased: Whether earlier merges were repeated after those events, which changes their fingerprints.
        unrecovered: What a restored home cannot recover from a format-2 site file.
        left_out: The subjects whose outcomes were not merged, because they are void or withdrawn here.
        conflicts: The subjects on which the two files disagree. They were left as they were, apart from two
            who were given one id.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.backup("copy.tsna")
        >>> print(trial.merge("copy.tsna"))
        Merged. Allocations: 0, outcomes: 0, corrections: 0, missing: 0, notes: 0, conflicts: 0
    """

    allocations: int = 0
    outcomes: int = 0
    corrections: int = 0
    missing: int = 0
    notes: int = 0
    amendments: int = 0
    withdrawals: int = 0
    unblindings: int = 0
    adverse_events: int = 0
    recovered: int = 0
    rebased: bool = False
    unrecovered: list[str] = []
    left_out: list[str] = []
    conflicts: list[Problem] = []

    def __add__(self, other: Self) -> Self:
        totals = {name: value + getattr(other, name) for name, value in self}
        return self.model_copy(update=totals | {"rebased": self.rebased or other.rebased})

    def __str__(self) -> str:
        counts = self.model_dump(exclude={"conflicts", "left_out", "recovered", "rebased", "unrecovered"}) | {
            "conflicts": len(self.conflicts)
        }
        for rare in ("amendments", "withdrawals", "unblindings", "adverse_events"):
            if not counts[rare]:
                del counts[rare]
        sentences = [
            "Merged",
            ", ".join(f"{kind}: {count:,}" for kind, count in counts.items()).capitalize().replace("_", " "),
        ]
        if self.recovered:
            sentences.append(f"Recovered {format_count(self.recovered, 'event')} from a later log of home")
        if self.rebased:
            sentences.append("Earlier merges were repeated on top of that log, so take a new backup and fingerprint")
        if self.left_out:
            sentences.append(f"Left out, as void or withdrawn: {format_list(self.left_out)}")
        return ". ".join([*sentences, *self.unrecovered])


class Restoration(Readable):
    """What a restore did, and which draws may have been given out since the backup was made.

    Attributes:
        events: How many events the backup has.
        fingerprint: The backup's fingerprint.
        last_event_at: When its last event happened, as ISO 8601 in UTC.
        next_draw: The position of the first draw that the backup lacks, or None if the trial had stopped or finished.
        given_out: Later allocations that could still be read from the file that was in the way, in their order.
        set_aside: Where that file, or its journal, was moved.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.allocate_roster(range(5)), trial.backup("copy.tsna")
        >>> Experiment.restore("copy.tsna", "restored.tsna").restoration.next_draw
        6
    """

    events: int
    fingerprint: str
    last_event_at: str
    next_draw: int | None
    given_out: list[Allocation] = []
    set_aside: list[Path] = []

    def __str__(self) -> str:
        until = self.last_event_at[:16].replace("T", " at ")
        sentences = [
            f"Restored {format_count(self.events, 'event')}, up to {until} UTC. Fingerprint: {self.fingerprint}"
        ]
        if self.set_aside:
            sentences.append(f"What was in the way is kept as {' and '.join(path.name for path in self.set_aside)}.")
        if self.next_draw is None:
            sentences.append("Enrollment was over for good by then, so no draw can be given twice.")
        else:
            sentences.append(
                f"Draws from number {self.next_draw:,} on may already have been given out. Before anyone new, merge "
                "each site's latest file, which recovers home's log up to that file's issue. Then enter any other "
                "arms that were given out since the backup, or confirm that there are none."
            )
        sentences.append(
            "Enter again whatever else came later, above all withdrawals: the backup still has those subjects' data."
        )
        if self.given_out:
            sentences.append(f"The file that was set aside shows these:\n{format_lines(self.given_out, 200)}")
        return "\n".join(sentences)
