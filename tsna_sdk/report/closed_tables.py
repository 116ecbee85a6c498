"""The tables of a closed report. With two arms, they read the same whichever code is the treatment."""

from collections.abc import Iterator, Mapping, Sequence

from tsna_sdk.model.design import Design
from tsna_sdk.model.display import cells
from tsna_sdk.model.display.table import Cell, Column, Row, Table
from tsna_sdk.model.formatting import format_exact, format_number, format_p_value, format_probability, join_words
from tsna_sdk.model.interim_events import InterimAnalysisRun, InterimComparison
from tsna_sdk.report.interim_methods import FUTILITY_RULE
from tsna_sdk.stats.spending import MIN_CONDITIONAL_POWER


def _build_table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]], *notes: str) -> Table:
    """Build a table of texts, whose first column holds the labels."""
    columns = tuple(Column(heading, (), is_text=not index) for index, heading in enumerate(headings))
    return Table(title, columns, tuple(Row(tuple(map(Cell, row))) for row in rows), tuple(filter(None, notes)))


class ClosedTables:
    """Presents `analyses`, of which the last is the current one. `codes` has each arm's letter, in their order."""

    def __init__(self, design: Design, analyses: Sequence[InterimAnalysisRun], codes: Mapping[str, str]) -> None:
        self._design, self._analyses, self._current, self._codes = design, analyses, analyses[-1], codes
        self._has_two_arms = len(codes) == 2
        self._treatments = [arm for arm in codes if arm != design.control]
        # Two arms are always compared as A minus B.
        self._sign = -1 if self._has_two_arms and codes[design.control] == "A" else 1

    def _format_contrast(self, treatment: str) -> str:
        return "A - B" if self._has_two_arms else f"{self._codes[treatment]} - {self._codes[self._design.control]}"

    def _get_conditional_powers(self, treatment: str) -> dict[str, float]:
        """Return the conditional power by the code of each arm that could be `treatment`."""
        result = self._current.comparisons.get(treatment)
        if not result or result.conditional_power is None or result.reversed_conditional_power is None:
            return {}
        powers = {self._codes[treatment]: result.conditional_power}
        if self._has_two_arms:
            powers[self._codes[self._design.control]] = result.reversed_conditional_power
        return dict(sorted(powers.items()))

    def _format_crossing(self, event: InterimAnalysisRun, treatment: str) -> str:
        match event.conclusions[treatment]:
            case "benefit":
                return f"crossed, in favor of {self._codes[treatment]}"
            case "harm":
                return f"crossed, in favor of {self._codes[self._design.control]}"
            case "no_estimate":
                return "not tested, for lack of an estimate"
        return "not crossed"

    def iter_summaries(self) -> Iterator[str]:
        """Yield a sentence or two for each comparison."""
        for treatment in self._treatments:
            label = "" if self._has_two_arms else f" for {self._format_contrast(treatment)}"
            text = f"The efficacy boundary{label} is {self._format_crossing(self._current, treatment)}."
            powers = self._get_conditional_powers(treatment)
            futile_codes = [code for code, power in powers.items() if power < MIN_CONDITIONAL_POWER]
            if not powers or self._current.conclusions[treatment] in ("benefit", "harm"):
                yield text
            elif not futile_codes:
                yield f"{text} The futility criterion is not met."
            elif len(futile_codes) == len(powers):
                yield f"{text} The futility criterion is met."
            else:
                yield f"{text} The futility criterion is met if {futile_codes[0]} is the treatment."

    def iter_tables(self) -> Iterator[Table]:
        """Yield the tables. A withdrawal since the analysis leaves only that of the boundaries."""
        yield self._build_boundary_table()
        if self._current.comparisons:
            yield self._build_effect_table()
            yield self._build_arm_table()
        if any(map(self._get_conditional_powers, self._treatments)):
            yield self._build_futility_table()

    def _build_boundary_table(self) -> Table:
        rows = []
        for event in self._analyses:
            for treatment in self._treatments:
                z = event.comparisons[treatment].z if event.comparisons else None
                rows.append(
                    (
                        f"{event.look}, on {event.time:%Y-%m-%d}",
                        f"{event.information:.1%}",
                        f"{event.alpha_spent:.2g}",
                        f"±{event.boundary:.3f}",
                        self._format_contrast(treatment),
                        "-" if z is None else f"{round(self._sign * z, 3) + 0.0:.3f}",
                        self._format_crossing(event, treatment),
                    )
                )
        is_erased = not all(event.comparisons for event in self._analyses)
        return _build_table(
            "Boundaries",
            ("Analysis", "Information", "Alpha spent", "Boundary", "Contrast", "z", "Result"),
            rows,
            "Two-sided, by Lan and DeMets' O'Brien-Fleming spending function. Alpha is cumulative"
            + ("." if self._has_two_arms else ", for each comparison, at Dunnett's level."),
            "A later withdrawal erased the figures that were computed from its data." if is_erased else "",
        )

    def _format_effect(self, result: InterimComparison) -> tuple[str, ...]:
        comparison, precision = result.comparison, result.comparison.precision
        effect = None if comparison.effect is None else self._sign * comparison.effect + 0.0
        low, high = sorted(self._sign * end + 0.0 for end in comparison.interval or (0, 0))
        return (
            cells.build_number_cell(effect, precision).text,
            cells.build_number_cell(comparison.standard_error, precision).text,
            cells.build_interval_cell(comparison.interval and (low, high), precision).text,
            format_p_value(comparison.plain_p_value),
            format_p_value(comparison.p_value),
        )

    def _build_effect_table(self) -> Table:
        design, results = self._design, self._current.comparisons
        doubts = sorted({doubt.replace("_", " ") for result in results.values() for doubt in result.doubts})
        return _build_table(
            f"Effect on {design.primary.estimand_label}",
            ("Contrast", "Effect", "SE", "Repeated 95% CI", "Nominal p", "Repeated p"),
            [(self._format_contrast(name), *self._format_effect(results[name])) for name in self._treatments],
            f"{'Higher' if design.direction > 0 else 'Lower'} is better. The repeated interval excludes 0, and the "
            "repeated p-value is below 0.05, exactly when the boundary is crossed.",
            f"The interval is unreliable, because of {join_words(doubts)}." if doubts else "",
        )

    def _build_arm_table(self) -> Table:
        design, rows = self._design, []
        for name, code in self._codes.items():
            arm = self._current.arms[name]
            counts = (arm.allocated, arm.missing, arm.pending, arm.analyzed, arm.events)
            rows.append((code, *(f"{count:,}" for count in counts if count is not None), format_number(arm.mean)))
        headings, notes = ["Unadjusted mean"], []
        if design.primary.horizon_days:
            headings = ["Events", "Unadjusted RMST"]
            notes.append(
                "RMST: restricted mean survival time, the mean event-free days up to the horizon. A pending subject "
                "counts with its censored time. One with no time is left out, which overstates the risk of the event."
            )
        if design.clustered:
            notes.append("Allocated, Missing and Pending count clusters. The other figures are of members.")
        return _build_table(
            "Primary outcome by arm",
            ("Arm", "Allocated", "Missing", "Pending", "Analyzed", *headings),
            rows,
            *notes,
        )

    def _build_futility_table(self) -> Table:
        margins = dict(zip(self._design.treatments, self._design.margins, strict=True))
        rows = [
            (
                code,
                format_exact(margins[name]),
                format_probability(power),
                "yes" if power < MIN_CONDITIONAL_POWER else "no",
            )
            for name in self._treatments
            for code, power in self._get_conditional_powers(name).items()
        ]
        heading = "If the treatment is" if self._has_two_arms else "Treatment"
        return _build_table("Futility", (heading, "Margin", "Conditional power", "Futile"), rows, FUTILITY_RULE)
