"""Every error says what happened and what to do next."""

from tsna_sdk.model.remedies import Message, Remedy


class TsnaError(Exception):
    """The base of all errors that TSNA raises.

    Args:
        parts: The message, as text and remedies in reading order.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=8))
        >>> try:
        ...     [trial.allocate() for _ in range(5)]
        ... except TsnaError as error:
        ...     print(*error.remedies, sep=" or ")
        close_pilot(reason=...) or extend_pilot=True
    """

    def __init__(self, *parts: object) -> None:
        super().__init__(Message(*parts))

    @property
    def message(self) -> Message:
        """What happened, and what to do next."""
        return Message(*self.args)

    @property
    def remedies(self) -> tuple[Remedy, ...]:
        """The calls and options that the message suggests."""
        return self.message.remedies


class InvalidInput(TsnaError, ValueError):
    """An id, value or option that cannot be used.

    Example:
        >>> parse_number("lots")
        Traceback (most recent call last):
        InvalidInput: 'lots' is not a number. Type digits, as in 0.5 or 0,5.
    """


class InvalidDesign(InvalidInput):
    """A design that cannot be run.

    Args:
        message: What is wrong.
        field: The name of the design's field that is at fault.

    Example:
        >>> try:
        ...     Design(budget=3)
        ... except InvalidDesign as error:
        ...     print(error.field)
        budget
    """

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


class TableError(InvalidInput):
    """A roster or export that cannot be read without guessing.

    Example:
        >>> tables.read_past_trial("absent.csv")
        Traceback (most recent call last):
        TableError: There is no file at ...absent.csv. Check the path.
    """


class UnknownSubject(TsnaError):
    """No subject with this id has been allocated.

    Example:
        >>> Experiment.create("maize.tsna", Design(budget=40)).record("plot-1", 412)
        Traceback (most recent call last):
        UnknownSubject: No subject 'plot-1' has been allocated. Check the id.
    """


class DuplicateSubject(TsnaError):
    """An id that is too similar to another to be a second subject.

    Example:
        >>> Experiment.create("maize.tsna", Design(budget=40)).allocate_roster(["0101", "101"])
        Traceback (most recent call last):
        DuplicateSubject: The roster lists '0101' again as '101'. Remove one.
    """


class SubjectOut(TsnaError):
    """A subject that is void, withdrawn or excluded, and so gets no arm and no more outcomes.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.void(trial.allocate("3").subject, reason="a slip of the keys")
        >>> trial.allocate("3")
        Traceback (most recent call last):
        SubjectOut: '3' is void, ...
    """


class OutcomeConflict(TsnaError):
    """An outcome that disagrees with what is stored.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.record(trial.allocate("plot-1").subject, 412)
        >>> trial.record("plot-1", 421)
        Traceback (most recent call last):
        OutcomeConflict: 'plot-1' already has the outcome 412, not 421. To change it, use correct(reason=...).
    """


class WrongStage(TsnaError):
    """A call that the trial does not allow in its current stage.

    Example:
        >>> Experiment.create("maize.tsna", Design(budget=40)).close_pilot(reason="rains")
        Traceback (most recent call last):
        WrongStage: The pilot has no subjects yet. Allocate some first.
    """


class AwaitingPilot(WrongStage):
    """The pilot is allocated, and its outcomes are due.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=8))
        >>> [trial.allocate() for _ in range(5)]
        Traceback (most recent call last):
        AwaitingPilot: The pilot is waiting for 4 outcomes. ...
    """


class EnrollmentClosed(WrongStage):
    """The budget is spent, or the trial has stopped or finished.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=8, method="balanced"))
        >>> [trial.allocate() for _ in range(9)]
        Traceback (most recent call last):
        EnrollmentClosed: The budget of 8 is allocated. ...
    """


class NotRestored(WrongStage):
    """A backup cannot allocate until it is restored.

    Example:
        >>> _ = Experiment.create("maize.tsna", Design(budget=40)).backup("copy.tsna")
        >>> Experiment.open("copy.tsna").allocate()
        Traceback (most recent call last):
        NotRestored: This is a backup, ...
    """


class HomeOnly(WrongStage):
    """A call that requires the home file was made on a site file.

    Example:
        >>> _ = Experiment.create("maize.tsna", Design(budget=40)).issue_site("north.tsna", "north")
        >>> Experiment.open("north.tsna").estimate()
        Traceback (most recent call last):
        HomeOnly: This is the file of the site north. ...
    """


class TrialBlinded(WrongStage):
    """A blinded trial was asked for something that would show its arms.

    Example:
        >>> Experiment.create("drug.tsna", Design(budget=40, blinded=True)).estimate()
        Traceback (most recent call last):
        TrialBlinded: The trial is blinded, so it shows nothing by arm. ...
    """


class FileError(TsnaError):
    """A file does not exist, already exists, is read-only, is on a full disk or has the wrong type.

    Example:
        >>> Experiment.open("absent.tsna")
        Traceback (most recent call last):
        FileError: There is no trial at ...absent.tsna. Check the path, or create one.
    """


class TrialBusy(FileError):
    """Another program has held the trial's lock for too long.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40), lock_timeout=0.1)
        >>> other_program = sqlite3.connect("maize.tsna")
        >>> _ = other_program.execute("BEGIN IMMEDIATE")
        >>> trial.allocate()
        Traceback (most recent call last):
        TrialBusy: Another program has kept ...maize.tsna locked for 0.1 seconds (lock_timeout). ...
        >>> other_program.close()
    """


class TrialDamaged(FileError):
    """The file was truncated, corrupted or edited by another tool, or holds no trial at all.

    Example:
        >>> _ = Path("maize.tsna").write_bytes(b"id,yield_kg")
        >>> Experiment.open("maize.tsna")
        Traceback (most recent call last):
        TrialDamaged: ...maize.tsna is not a TSNA trial, and was left as it is. Check the path.
    """


class SyncError(TsnaError):
    """A survey server could not be reached, refused, or gave a reply that cannot be trusted.

    Example:
        >>> sync.run(Experiment.create("maize.tsna", Design(budget=40)))
        Traceback (most recent call last):
        SyncError: No form is linked to this trial. ...
    """


class MergeRefused(TsnaError):
    """A copy that cannot be merged without changing an allocation.

    Example:
        >>> Experiment.create("wheat.tsna", Design(budget=40)).close()
        >>> Experiment.create("maize.tsna", Design(budget=40)).merge("wheat.tsna")
        Traceback (most recent call last):
        MergeRefused: wheat.tsna is another trial, not a copy of this one. Check the path.
    """
