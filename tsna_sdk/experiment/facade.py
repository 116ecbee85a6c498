"""`Experiment`: how a trial is created, opened and closed. Its other methods are in the sibling modules."""

import getpass
from contextlib import suppress
from typing import Self

from tsna_sdk.application.trial_service import TrialService
from tsna_sdk.domain.setup import Setup, build_creation_event
from tsna_sdk.experiment.amendments import AmendmentMethods
from tsna_sdk.experiment.enrollment import EnrollmentMethods
from tsna_sdk.experiment.follow_up import FollowUpMethods
from tsna_sdk.experiment.integrity import IntegrityMethods
from tsna_sdk.experiment.outcomes import OutcomeMethods
from tsna_sdk.experiment.queries import QueryMethods
from tsna_sdk.experiment.results import ResultMethods
from tsna_sdk.experiment.sites import SiteMethods
from tsna_sdk.experiment.streams import StreamMethods
from tsna_sdk.experiment.variables import VariableMethods
from tsna_sdk.filesystem.files import PathLike
from tsna_sdk.model.design import Design
from tsna_sdk.model.design_amendments import DesignAmended
from tsna_sdk.model.errors import FileError, InvalidDesign, InvalidInput, TsnaError
from tsna_sdk.model.formatting import format_argument
from tsna_sdk.model.ids import Id, clean_name
from tsna_sdk.model.numbers import clean_number
from tsna_sdk.replication.replay import read_setup
from tsna_sdk.store import LOCK_TIMEOUT, create_store, is_occupied, open_store
from tsna_sdk.store.location import ServerAddress, locate
from tsna_sdk.store.protocol import Transaction
lazy from tsna_sdk.model.job_results import Progress, Restoration
lazy from tsna_sdk.replication.restore import restore_backup
lazy from tsna_sdk.replication.verify import audit_recovery, recover_state


class Experiment(
    EnrollmentMethods,
    OutcomeMethods,
    FollowUpMethods,
    AmendmentMethods,
    VariableMethods,
    ResultMethods,
    QueryMethods,
    StreamMethods,
    SiteMethods,
    IntegrityMethods,
):
    """One trial, in one file or on a PostgreSQL server. Get one from `create`, `open` or `restore`.

    Each call is one transaction: when it returns, its work is on disk, and if it raises, none is. Threads may share
    the object, and other programs may share the file. Besides the errors that it names, any call raises `FileError`
    if the file is locked for too long, damaged, read-only or out of room.

    Attributes:
        path: The trial's file, or its address on a server.
        lock_timeout: How many seconds a call waits for another program's write that makes no progress.
        restoration: What `restore` did, if this object came from it.

    Example:
        >>> with Experiment.create("maize.tsna", Design(budget=400)) as trial:
        ...     allocation = trial.allocate("plot-17")
        ...     trial.record("plot-17", 412.5).state
        'observed'
    """

    def __init__(
        self, path: PathLike | ServerAddress, *, operator: str | None = None, lock_timeout: float = LOCK_TIMEOUT
    ) -> None:
        self.path = locate(path)
        operator = _resolve_operator(operator)
        self.lock_timeout = _validate_lock_timeout(lock_timeout)
        store = open_store(self.path, audit_recovery, self.lock_timeout)
        try:
            setup = store.read(_read_amended_setup)
        except BaseException:
            store.close()
            raise
        self._service = TrialService(store, setup, operator, recover_state)
        self.restoration: Restoration | None = None

    @classmethod
    def create(
        cls,
        path: PathLike | ServerAddress,
        design: Design,
        *,
        seed: Id | None = None,
        resume: bool = False,
        operator: str | None = None,
        lock_timeout: float = LOCK_TIMEOUT,
    ) -> Self:
        """Start a trial in a new file, which only its owner can read.

        Args:
            path: Where the file goes, or a URL such as `postgresql://user@host/database#trial`. Nothing is replaced.
            design: The design, which is locked from now on.
            seed: For rehearsals. Anyone who knows it can predict every arm, so the default is a fresh secret.
            resume: If the file exists, open its trial.
            operator: Who is named in the log. The default is the login name.
            lock_timeout: How many seconds a call waits for another program's write that makes no progress.

        Returns:
            The open trial.

        Raises:
            FileError: The file exists and `resume` is off, or it cannot be written.
            InvalidDesign: The design has a lone stratum, or the resumed trial has another design or seed.

        Example:
            >>> Experiment.create("maize.tsna", Design(budget=400), resume=True).status().stage
            'pilot'
        """
        if not isinstance(design, Design):
            raise InvalidInput(f"design must be a Design, such as Design(budget=400), got {format_argument(design)}.")
        target, timeout = locate(path), _validate_lock_timeout(lock_timeout)
        chosen_seed = None if seed is None else clean_name(seed, "seed")

        def is_resumed() -> bool:
            return resume and is_occupied(target)

        if not is_resumed():
            try:
                create_store(target, *build_creation_event(design, chosen_seed, _resolve_operator(operator)))
            except FileError:
                # Another program may have created it in the meantime.
                if not is_resumed():
                    raise
        trial = cls(target, operator=operator, lock_timeout=timeout)
        if difference := _find_design_conflict(trial._service.setup, design, chosen_seed):
            trial.close()
            raise difference
        return trial

    @classmethod
    def open(
        cls, path: PathLike | ServerAddress, *, operator: str | None = None, lock_timeout: float = LOCK_TIMEOUT
    ) -> Self:
        """Open a trial that exists. A file of an older format stays as it is until the first write.

        Args:
            path: The trial's file, or its URL.
            operator: Who is named in the log. The default is the login name.
            lock_timeout: How many seconds a call waits for another program's write that makes no progress.

        Returns:
            The open trial.

        Raises:
            FileError: There is no trial there, or it is damaged or from a newer TSNA.

        Example:
            >>> Experiment.create("maize.tsna", Design(budget=400)).close()
            >>> Experiment.open("maize.tsna", operator="team-b").design.budget
            400
        """
        return cls(path, operator=operator, lock_timeout=lock_timeout)

    @classmethod
    def restore(
        cls,
        backup: PathLike | ServerAddress,
        path: PathLike | ServerAddress,
        *,
        overwrite: bool = False,
        operator: str | None = None,
        lock_timeout: float = LOCK_TIMEOUT,
        progress: Progress | None = None,
    ) -> Self:
        """Make a backup the trial, so that it can allocate. Do so only when the trial itself is lost.

        Args:
            backup: The backup, which is verified first.
            path: Where the trial goes: a file, or a server's URL.
            overwrite: Replace an existing file. A damaged file is renamed, and kept with its journal.
                A trial on a server is never replaced.
            operator: Who is named in the log. The default is the login name.
            lock_timeout: How many seconds a call waits for another program's write that makes no progress.
            progress: Called during the verification.

        Returns:
            The open trial. Its `restoration` says which draws may already have been given out.

        Raises:
            TrialDamaged: The backup fails verification.
            FileError: A file is in the way, or is a sound trial with events that the backup lacks.

        Example:
            >>> _ = Experiment.create("maize.tsna", Design(budget=400)).backup("copy.tsna")
            >>> Experiment.restore("copy.tsna", "restored.tsna").is_backup
            False
        """
        operator, timeout = _resolve_operator(operator), _validate_lock_timeout(lock_timeout)
        restoration = restore_backup(locate(backup), locate(path), overwrite, timeout, progress)
        trial = cls(path, operator=operator, lock_timeout=timeout)
        trial.restoration = restoration
        return trial

    def close(self) -> None:
        """Close the trial after any queued handlers have run. All data is already saved. A `with` block calls this.

        Example:
            >>> Experiment.create("maize.tsna", Design(budget=400)).close()
        """
        self._service.subscriptions.finish()
        self._service.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Experiment.open({str(self.path)!r})"

    @property
    def operator(self) -> str:
        """Who is named in the events that this object adds. It can be set."""
        return self._service.operator

    @operator.setter
    def operator(self, name: str) -> None:
        self._service.operator = _resolve_operator(name)


def _read_amended_setup(transaction: Transaction) -> Setup:
    """Return the setup with the design's amendments. It needs no replay, so that a damaged trial still opens."""
    setup = read_setup(transaction)
    if transaction.state:
        return setup.amend(transaction.state.design_changes)
    events = []
    with suppress(TsnaError):
        events = [stored.decode() for stored in transaction.read_events_of_types(["design_amended"])]
    return setup.amend(tuple(event.change for event in events if isinstance(event, DesignAmended)))


def _resolve_operator(name: str | None) -> str:
    """Return the validated operator name, by default the login name."""
    try:
        return clean_name(getpass.getuser() if name is None else name, "operator")
    except OSError, KeyError, ImportError:
        return "unknown"


def _validate_lock_timeout(lock_timeout: float) -> float:
    if (seconds := clean_number(lock_timeout, "lock_timeout")) < 0:
        raise InvalidInput(f"lock_timeout must be a number of seconds >= 0, got {lock_timeout}.")
    return seconds


def _find_design_conflict(stored: Setup, design: Design, seed: str | None) -> InvalidDesign | None:
    """Return the error for the first difference between a stored trial and `design` or `seed`, if any."""
    advice = "A design cannot change: pass the stored one, or start a new file."
    expected = stored.design if design == stored.design else stored.original_design
    for field, value in expected:
        if field != "rationale" and value != getattr(design, field):
            return InvalidDesign(f"The trial's {field} is {value!r}, not {getattr(design, field)!r}. {advice}", field)
    if seed is not None and seed != stored.seed:
        return InvalidDesign(f"The trial has another seed. {advice}", "seed")
    return None
