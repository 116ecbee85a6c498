"""The methods of `Experiment` that verify, back up and merge."""

from tsna_sdk.application import restores
from tsna_sdk.experiment.base import ExperimentBase
from tsna_sdk.filesystem.files import PathLike, resolve_path
from tsna_sdk.model.remedies import Message
from tsna_sdk.model.results import Secret
from tsna_sdk.store.location import ServerAddress, locate
lazy from tsna_sdk.domain.blinding import check_arms_visible
lazy from tsna_sdk.experiment.held_entries import HeldEntryStore
lazy from tsna_sdk.model.job_results import Merge, Progress, Verification
lazy from tsna_sdk.replication.backup import create_backup
lazy from tsna_sdk.replication.merge_file import merge_file
lazy from tsna_sdk.replication.verify import verify


class IntegrityMethods(ExperimentBase):
    def verify(
        self, *, repair: bool = False, fingerprint: str | None = None, progress: Progress | None = None
    ) -> Verification:
        """Recompute the trial from its seed and log, and compare. This does not block other writers.

        Args:
            repair: First rebuild the derived tables from the log.
            fingerprint: An earlier fingerprint, to check that the log still contains that history.
            progress: Called as the log is read.

        Returns:
            The result, which is false and names the problem if the trial is unsound.

        Raises:
            InvalidInput: The fingerprint is malformed.

        Example:
            >>> Experiment.create("maize.tsna", Design(budget=400)).verify().ok
            True
        """
        return verify(self._service.store, repair, fingerprint, progress)

    def backup(self, path: PathLike, *, overwrite: bool = False, progress: Progress | None = None) -> Verification:
        """Write a checked copy, even while the trial is in use. It can record, but allocates only once restored.

        Args:
            path: Where the copy goes.
            overwrite: Replace an earlier backup, unless it has events that this trial lacks.
            progress: Called as the copy is checked.

        Returns:
            The check of the copy's pages and hash chain.

        Raises:
            TrialDamaged: The trial fails that check.
            FileError: A file is in the way.

        Example:
            >>> Experiment.create("maize.tsna", Design(budget=400)).backup("copy.tsna").events
            1
        """
        return create_backup(self._service.store, resolve_path(path), overwrite, progress)

    def merge(self, path: PathLike | ServerAddress, *, progress: Progress | None = None) -> Merge:
        """Merge the entries of a site file, or of a copy of this trial. Merging again adds only new entries.

        A restored trial also recovers the events that it lacks from the copy of home's log that a site's file carries.

        Args:
            path: The file, which is checked and never changed.
            progress: Called as the copy is verified.

        Returns:
            The counts of merged entries, and the subjects on which the two files conflict.

        Raises:
            MergeRefused: The file fails verification, is another trial's, or has an arm that is not the seed's.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.allocate("plot-17"), trial.backup("copy.tsna")
            >>> _ = Experiment.open("copy.tsna").record("plot-17", 412.5)
            >>> trial.merge("copy.tsna").outcomes
            1
        """
        merge = merge_file(self._service, locate(path), progress)
        HeldEntryStore(self).delete_withdrawn()
        return merge

    @property
    def restore_warning(self) -> Message | None:
        """What to do before allocating in a restored trial, or None once its later arms are accounted for."""
        return self._service.store.read(restores.get_restore_warning)

    def confirm_restore(self) -> None:
        """State that a restored trial lacks no arm that was given out after its backup, which ends `restore_warning`.

        Example:
            >>> _ = Experiment.create("maize.tsna", Design(budget=400)).backup("copy.tsna")
            >>> trial = Experiment.restore("copy.tsna", "restored.tsna")
            >>> trial.confirm_restore()
            >>> print(trial.restore_warning)
            None
        """
        self._service.write(lambda unit: restores.confirm_restore(unit.transaction))

    def reveal_seed(self) -> Secret:
        """Return the trial's secret seed. Anyone who knows the seed can predict every arm.

        Returns:
            The seed, and the salt of its commitment.

        Raises:
            HomeOnly: This is a site's file, which has no seed.
            TrialBlinded: The trial is blinded.

        Example:
            >>> seed, salt = Experiment.create("maize.tsna", Design(budget=400)).reveal_seed()
            >>> len(seed)
            64
        """
        self._service.read(lambda unit: check_arms_visible(unit.design, unit.state))
        self._service.setup.check_has_seed()
        secret = self._service.store.read(lambda transaction: transaction.get_secret())
        assert secret
        return secret
