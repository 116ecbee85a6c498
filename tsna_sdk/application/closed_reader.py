"""The read model of a closed report: the stored results of planned interim analyses, and the arms under their codes."""

from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.domain.planned_analyses import draw_arm_codes
from tsna_sdk.model.events import Event
from tsna_sdk.model.interim_events import InterimAnalysisRun
from tsna_sdk.model.subjects import Subject, SubjectState


class ClosedReader(TrialReader):
    """Reads the trial of `reader` by arm, even if it is blinded.

    Subjects and their histories end at the latest analysis. Otherwise, the difference between two copies of one report
    would reveal the arm of a subject who came between them.
    """

    def __init__(self, reader: TrialReader) -> None:
        reader.check_at_home()
        super().__init__(reader._unit, reader._redactor)
        self.is_blinded = False
        events = self._unit.iter_events_of_type("interim_analysis_run")
        self.analyses = [event for event in events if isinstance(event, InterimAnalysisRun)]
        """Unredacted, and by size."""
        self.analyses.sort(key=lambda event: (event.size, event.sequence))

    @cached_property
    def arm_codes(self) -> dict[str, str]:
        """Each arm's letter, in the order of the letters."""
        return draw_arm_codes(self._unit.setup)

    @property
    def arms(self) -> tuple[str, ...]:
        return tuple(self.arm_codes.values())

    def get_arm(self, subject: Subject) -> str:
        return self.arm_codes[str(subject.arm)]

    def iter_subjects(self, state: SubjectState | None = None) -> Iterator[Subject]:
        last_position = sum(sequence < self.analyses[-1].sequence for _, sequence in self.list_allocation_times())
        return takewhile(lambda subject: subject.position <= last_position, super().iter_subjects(state))

    def get_history(self, subject: Subject) -> list[Event]:
        return [event for event in super().get_history(subject) if event.sequence < self.analyses[-1].sequence]
