"""The Dashboard tab: the stage, the panel that matters most at that stage, and whatever else fits."""

from itertools import islice

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.layout import Layout
from textual.widget import Widget

from tsna_sdk import AdverseEvent, Checkpoint, Event, Experiment, Fieldwork, Recommendation, Status
from tsna_tui.charts import Point
from tsna_tui.console.dashboard import arms, conduct, stage
from tsna_tui.console.session import Session
from tsna_tui.console.tabs.pane import Pane
from tsna_tui.console.widgets.controls import LinesPanel
from tsna_tui.console.widgets.keys import bind_key
from tsna_tui.console.widgets.panels import MIN_TWO_COLUMN_WIDTH, Panel, PanelLayout, Section
lazy from tsna_tui.console.dialogs.details import DetailsScreen

EVENT_COUNT = 16
MAX_LISTED_PENDING = 120
# In order of priority. The design only fills a gap, and the charts are drawn where there is room.
_TABLE_NAMES = ("restore", "serious", "lead", "variance", "overdue", "counts", "sites", "strata", "design")
_PANEL_NAMES = (*_TABLE_NAMES, "enrollment", "sd", "events")


class PanelGrid(Widget):
    def __init__(self, *panels: Panel) -> None:
        super().__init__(*panels)
        self.panel_layout = PanelLayout()

    @property
    def layout(self) -> Layout:
        return self.panel_layout


class Dashboard(Pane):
    BINDINGS = [
        bind_key("enter", "open_panel", "Details"),
        bind_key("tab", "move_focus(1)", "Panel"),
        bind_key("down,right", "move_focus(1)"),
        bind_key("shift+tab,up,left", "move_focus(-1)"),
    ]
    can_focus = True

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._events: list[Event] = []
        self._pending_ids: list[str] = []
        self._serious_events: list[AdverseEvent] = []
        self._checkpoints: list[Checkpoint] = []
        self._sd_intervals: dict[str, Point | None] = {}
        self._secondary_results: dict[str, Recommendation] = {}
        self._fieldwork: Fieldwork | None = None
        self._stage_lines = LinesPanel(self._draw_stage, id="stage")
        self._panels = {name: Panel(name=name, classes="-lead" if name == "lead" else "") for name in _PANEL_NAMES}
        self._grid = PanelGrid(*self._panels.values())

    def compose(self) -> ComposeResult:
        yield self._stage_lines
        yield self._grid

    def _draw_stage(self, width: int) -> list[Text]:
        return stage.draw_stage_lines(self.design, self.status, width) if self.status else [Text("Opening…", "dim")]

    def get_initial_focus(self) -> Widget:
        return next((panel for panel in self._panels.values() if panel.section), self)

    def show(self, status: Status) -> None:
        super().show(status)
        self._panels["lead"].set_class(bool(status.recommendation), "-finished")
        self._panels["lead"].set_class(status.stage in ("waiting", "follow_up"), "-waiting")
        self._stage_lines.refresh(layout=True)
        self._update_panels()

    def on_resize(self, event: events.Resize) -> None:
        self._update_panels()

    def _build_sections(self, status: Status) -> dict[str, Section | None]:
        """Build the content of each panel that has something to say."""
        design = self.design
        sections = {
            "restore": conduct.build_restore_section(self.session.restore_warning),
            "serious": conduct.build_serious_events_section(status, self._serious_events),
            "lead": stage.build_lead_section(design, status, self._pending_ids, self._secondary_results),
            "variance": arms.build_variance_section(design, status, self._sd_intervals),
            "overdue": conduct.build_overdue_section(self._fieldwork),
            "counts": arms.build_counts_section(design, status),
            "sites": conduct.build_sites_section(status),
            "strata": conduct.build_strata_section(self._fieldwork, self.session.trial.open_strata),
        }
        shared_row_count = sum(not section.is_full_width for section in sections.values() if section)
        has_gap = shared_row_count % 2 and self.app.size.width > MIN_TWO_COLUMN_WIDTH + 3
        return sections | {
            "design": conduct.build_design_section(design) if has_gap or not status.allocated else None,
            "enrollment": conduct.build_enrollment_section(self._fieldwork, status),
            "sd": arms.build_sd_chart_section(design, self._checkpoints),
            "events": conduct.build_events_section(self._events),
        }

    def _update_panels(self) -> None:
        if not self.status:
            return
        focused = self.screen.focused
        for name, section in self._build_sections(self.status).items():
            self._panels[name].set_section(section)
        if self.display and not (isinstance(focused, Panel) and focused.section):
            self.screen.set_focus(self.get_initial_focus())

    async def load(self, status: Status) -> None:
        """Load the latest events, and the ids that the pilot or the result waits for."""

        def read_details(trial: Experiment) -> tuple[list[Event], list[str]]:
            pending_count = MAX_LISTED_PENDING if status.stage in ("waiting", "follow_up") else 0
            latest_events = islice(trial.events(max(0, status.sequence - EVENT_COUNT)), EVENT_COUNT)
            return (
                [event for event in latest_events if not status.site or event.site or event.type == "site_opened"],
                [subject.subject for subject in islice(trial.subjects(state="pending"), pending_count)],
            )

        latest_events, self._pending_ids = await self.session.read(read_details)
        self._events = latest_events[::-1]
        self._update_panels()

    async def load_summary(self) -> None:
        def read_summaries(trial: Experiment) -> None:
            if not (trial.site or trial.status().blinded):
                self._sd_intervals, self._checkpoints = trial.estimate_sd_intervals(), trial.trajectory()
                if self.status and self.status.recommendation:
                    self._secondary_results = trial.estimate_others()
            self._fieldwork = trial.fieldwork()
            if self.status and self.status.unacknowledged_adverse_events:
                self._serious_events = [event for event in trial.list_adverse_events() if event.needs_acknowledgment]

        await self.session.read(read_summaries)
        self._update_panels()

    def action_move_focus(self, step: int) -> None:
        if panels := self._grid.panel_layout.placed_panels:
            focused = self.screen.focused
            index = panels.index(focused) + step if isinstance(focused, Panel) and focused in panels else 0
            self.screen.set_focus(panels[index % len(panels)])

    async def action_open_panel(self) -> None:
        """Open the focused panel's details, or the tab that has them."""
        if isinstance(panel := self.screen.focused, Panel) and (section := panel.section):
            await (self.run_action(section.action) if section.action else self.app.push_screen(DetailsScreen(section)))
