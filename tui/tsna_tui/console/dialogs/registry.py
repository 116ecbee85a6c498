"""The dialog of each action in the catalog, by the arguments that it takes besides the session."""

from collections.abc import Callable
from pathlib import Path

from textual.screen import Screen

from tsna_sdk import Status
from tsna_tui.console.dialogs import subjects
from tsna_tui.console.dialogs.design_amendments import AmendDesignForm, BaselineImportForm
from tsna_tui.console.dialogs.files import FILE_DIALOGS, create_merge_dialog
from tsna_tui.console.dialogs.follow_up import AdverseEventList, DueVisitList, create_adverse_event_dialog
from tsna_tui.console.dialogs.monitoring import create_monitoring_dialog
from tsna_tui.console.dialogs.sites import SITE_DIALOGS
from tsna_tui.console.dialogs.surveys import SYNC_DIALOGS
from tsna_tui.console.dialogs.tables import ImportForm, RosterForm
from tsna_tui.console.dialogs.trial import TRIAL_DIALOGS
from tsna_tui.console.session import Session

type DialogFactory[T] = Callable[[Session, T], Screen[str | None]]

STATUS_DIALOGS: dict[str, DialogFactory[Status]] = {
    **TRIAL_DIALOGS,
    **FILE_DIALOGS,
    **SITE_DIALOGS,
    **SYNC_DIALOGS,
    "amend_design": AmendDesignForm,
    "monitor": create_monitoring_dialog,
    "due_visits": DueVisitList,
}
SUBJECT_DIALOGS: dict[str, DialogFactory[str]] = {
    **subjects.SUBJECT_DIALOGS,
    "adverse_event": create_adverse_event_dialog,
    "adverse_events": AdverseEventList,
}
"""These take the selected subject's id, or an empty string."""
INPUT_FILE_DIALOGS: dict[str, DialogFactory[Path]] = {
    "roster": RosterForm,
    "import": ImportForm,
    "baselines": BaselineImportForm,
    "merge": create_merge_dialog,
}
