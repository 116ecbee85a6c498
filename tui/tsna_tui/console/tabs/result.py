"""The Result tab: the recommendation or an interim analysis, with its estimates and the outcomes' distributions."""

from collections.abc import Callable

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll

from tsna_sdk import Analysis, Distribution, Experiment, Recommendation, Status
from tsna_tui.charts import draw_histogram
from tsna_tui.console import result_tables, result_text
from tsna_tui.console.dashboard.stage import UNBLIND_HINT
from tsna_tui.console.session import Session
from tsna_tui.console.survival_curves import format_survival_curves
from tsna_tui.console.tabs.pane import Pane
from tsna_tui.console.variables import get_label
from tsna_tui.console.widgets.controls import LinesPanel, format_arm_label, get_arm_color
from tsna_tui.console.widgets.text_layout import format_key_hints, format_table, wrap_text
from tsna_tui.messages import describe_next_step

BIN_COUNT = 16
MIN_HISTOGRAM_WIDTH = 36


class ResultPane(Pane):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._result: Recommendation | None = None
        self._analysis: Analysis | None = None
        self._distribution: Distribution | None = None
        self._headline = LinesPanel(self._draw_headline, id="headline")
        outcome, unit_suffix = get_label(self.design.primary), result_tables.format_unit_suffix(self.design.primary)
        self._draw_functions: dict[str, Callable[[Recommendation, int], list[Text]]] = {
            f"Effect on {outcome} against {self.design.control}{unit_suffix}": self._draw_effects,
            "Kaplan-Meier curves": self._with_analysis(self._draw_survival_curves),
            "Secondary outcomes": self._with_analysis(result_tables.format_secondary_table),
            f"Factorial effects{unit_suffix}": self._with_analysis(result_tables.format_factorial_table),
            f"Subgroups{unit_suffix}": self._with_analysis(result_tables.format_subgroup_tables),
            "Take-up": lambda result, width: result_tables.format_take_up_table(self.design, result, width),
            f"Distribution of {self.design.primary.display_name}, as a share of each arm": self._draw_histograms,
            "Notes": lambda result, width: wrap_text("\n".join(result.notes), width),
        }
        self._panels = {title: self._create_panel(title, draw) for title, draw in self._draw_functions.items()}
        self._scroll = VerticalScroll(self._headline, *self._panels.values())

    def _create_panel(self, title: str, draw: Callable[[Recommendation, int], list[Text]]) -> LinesPanel:
        panel = LinesPanel(lambda width: draw(self._result, width) if self._result else [], classes="panel")
        panel.border_title, panel.display = Text(f" {title} "), False
        return panel

    def _with_analysis(self, draw: Callable[[Analysis, int], list[Text]]) -> Callable[[object, int], list[Text]]:
        return lambda _, width: draw(self._analysis, width) if self._analysis else []

    def compose(self) -> ComposeResult:
        yield self._scroll

    def get_initial_focus(self) -> VerticalScroll:
        return self._scroll

    def _can_show_result(self, status: Status) -> bool:
        return not (status.site or status.blinded) and bool(status.recommendation or self.session.interim)

    def show(self, status: Status) -> None:
        # An interim estimate must not be drawn as the recommendation while that loads.
        has_just_finished = status.recommendation and not (self.status and self.status.recommendation)
        super().show(status)
        if has_just_finished or not self._can_show_result(status):
            self._result = self._analysis = self._distribution = None
            self._update_panels()

    async def load(self, status: Status) -> None:
        """Load the primary result, and then the rest of the analysis, which takes longer."""
        if not self._can_show_result(status):
            return
        design = self.design
        result = await self.session.read(Experiment.estimate)
        if self.status and self.status.recommendation and not status.recommendation:
            return
        self._result = result
        self._update_panels()
        has_details = design.other_outcomes or design.subgroups or design.factors or design.primary.horizon_days
        if has_details and self._can_show_result(status):
            self._analysis = await self.session.read(Experiment.analyze)
        if not design.primary.model.is_proportion and self._can_show_result(status):
            self._distribution = await self.session.read(lambda trial: trial.distribution(BIN_COUNT))
        self._update_panels()

    def _update_panels(self) -> None:
        """Show the panels that have content."""
        if self.status and not self._can_show_result(self.status):
            self._result = None
        result = self._result
        is_final = bool(self.status and self.status.recommendation and not self.status.blinded)
        self._headline.border_title = (
            "Recommendation" if is_final else "INTERIM ANALYSIS, NOT THE RESULT" if result else "No result yet"
        )
        self._headline.set_class(is_final, "-finished").set_class(bool(result) and not is_final, "-interim")
        self._headline.refresh(layout=True)
        for title, panel in self._panels.items():
            panel.display = bool(result and self._draw_functions[title](result, self.app.size.width))
            panel.refresh(layout=True)

    def _draw_headline(self, width: int) -> list[Text]:
        """Draw the recommendation or the interim estimate, or say why there is neither."""
        status, result, design = self.status, self._result, self.design
        if status and status.site:
            return wrap_text("A site's file has no result. Only home can compare the arms.", width)
        if status and status.blinded:
            advice = f"The trial is blinded, so it shows nothing by arm. {describe_next_step(status)}"
            return [*wrap_text(advice, width), *([UNBLIND_HINT] if status.recommendation else [])]
        if not status or (not result and self._can_show_result(status)):
            return [Text("Analyzing…", "dim")]
        if not result:
            advice = f"There is none until the trial has finished. {describe_next_step(status)}"
            hint = format_key_hints(("i", "Interim analysis: see its cost first", "screen.execute('interim')"))
            return [*wrap_text(advice, width), hint]
        results = (
            {summary.outcome.name: summary.result for summary in self._analysis.outcomes} if self._analysis else {}
        )
        lines = [
            *result_text.format_estimate_lines(design, result, width),
            *wrap_text(
                result_text.format_harm_warning(design, results, result.arm if status.recommendation else None), width
            ),
        ]
        if status.recommendation:
            confidence_lines = wrap_text(result.confidence_text, width)
            return [*wrap_text(result_text.format_verdict(result), width), *lines, *confidence_lines]
        observed_count = sum(arm.observed for arm in status.arms.values())
        caution = f"Only {observed_count:,} of {status.budget:,} outcomes are in, so this can still change or reverse."
        return [
            *wrap_text(caution, width, "bold"),
            *(lines or wrap_text("There are too few outcomes to compare the arms.", width)),
            format_key_hints(("i", "Hide it", "screen.execute('interim')")),
        ]

    def _draw_effects(self, result: Recommendation, width: int) -> list[Text]:
        """Draw each arm's figures, and the forest plot."""
        if result.effect is None or not result.comparisons:
            return []
        plot = result_text.draw_forest_plot(self.design, result.comparisons, width)
        # With two arms the headline has the same figures, and a small screen needs the room for the histograms.
        if len(self.design.arms) == 2 and self.screen.has_class("-short"):
            return plot
        return [*plot, *result_tables.format_arms_table(self.design, result, width)]

    def _draw_survival_curves(self, analysis: Analysis, width: int) -> list[Text]:
        return format_survival_curves(analysis, width, max(self.app.size.height // 3, 8))

    def _draw_histograms(self, result: Recommendation, width: int) -> list[Text]:
        """Draw histograms on the same axes: of all arms if they fit, or else of the best and the control."""
        if not (distribution := self._distribution) or result.effect is None:
            return []
        arms = self.design.arms
        names = arms if len(arms) * MIN_HISTOGRAM_WIDTH <= width else (result.treatment or arms[0], arms[-1])
        shares = {
            name: [count / max(sum(distribution.counts[name]), 1) for count in distribution.counts[name]]
            for name in names
        }
        max_share, column_width = max(map(max, shares.values())), width // len(names) - 2
        height, value_range = max(self.app.size.height // 4, 6), (distribution.low, distribution.high)
        columns = [
            [
                format_arm_label(arms, name, column_width),
                *draw_histogram(shares[name], max_share, value_range, column_width, height, get_arm_color(arms, name)),
            ]
            for name in names
        ]
        return format_table((), zip(*columns, strict=True), width, range(len(names)))
