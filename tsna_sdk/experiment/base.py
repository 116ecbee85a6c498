"""The attributes that every group of `Experiment` methods uses."""

from pathlib import Path

from tsna_sdk.application.trial_service import TrialService
from tsna_sdk.model.design import Design
from tsna_sdk.store.location import ServerAddress


class ExperimentBase:
    path: Path | ServerAddress
    lock_timeout: float
    _service: TrialService

    @property
    def design(self) -> Design:
        """The design with its amendments. One from another program shows after this object's next call."""
        return self._service.design

    @property
    def is_backup(self) -> bool:
        """Whether the file is a backup, which records and merges but gives out no new arm."""
        return self._service.store.read(lambda transaction: transaction.is_backup)

    @property
    def site(self) -> str | None:
        """The name of the site whose file this is, or None at home."""
        opened = self._service.setup.site
        return opened.name if opened else None

    @property
    def open_strata(self) -> tuple[str, ...]:
        """The strata in which this file can allocate: the design's at home, and the site's own in a site's file."""
        opened = self._service.setup.site
        return tuple(name for name in self.design.strata if not opened or name in opened.lists)
