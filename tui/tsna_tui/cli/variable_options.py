"""The options that describe outcomes and baselines, which several commands share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

from typer import Option

from tsna_sdk import InvalidInput, parse_number
from tsna_sdk.model.design_syntax import parse_names
from tsna_sdk.model.formatting import format_list, quote_text

type Fields = dict[str, Any]
_PANEL = "Describing an outcome or a baseline (repeat for each)"


def _create_option(flag: str, metavar: str, help: str) -> Any:
    return Option(flag, metavar=metavar, help=help, rich_help_panel=_PANEL)


Texts = list[str] | None
Goal = Annotated[
    Texts,
    _create_option(
        "--goal",
        "[NAME=]GOAL",
        "Which way the outcome should go: maximize or minimize. The default name is the primary outcome's.",
    ),
]
Type = Annotated[
    Texts, _create_option("--type", "[NAME=]TYPE", "An outcome's type: continuous, or binary for yes or no.")
]
HorizonDays = Annotated[
    Texts, _create_option("--horizon-days", "[NAME=]DAYS", "Make an outcome a time to event, compared up to this day.")
]
Censored = Annotated[
    bool, Option("--censored", metavar="", help="For a time to event: no event by this day. 30+ says the same.")
]
Minimum = Annotated[
    Texts, _create_option("--minimum", "[NAME=]NUMBER", "Lower outcomes are refused as typos, as are lower baselines.")
]
Maximum = Annotated[
    Texts,
    _create_option("--maximum", "[NAME=]NUMBER", "Higher outcomes are refused as typos, as are higher baselines."),
]
Label = Annotated[Texts, _create_option("--label", "[NAME=]TEXT", "What screens and reports call it.")]
Unit = Annotated[Texts, _create_option("--unit", "[NAME=]TEXT", "What it is measured in.")]
Lag = Annotated[Texts, _create_option("--lag", "[NAME=]BASELINE", "An outcome's own earlier measurement.")]
Family = Annotated[
    Texts, _create_option("--family", "[NAME=]FAMILY", "The family within which its p-value is adjusted.")
]
DueDays = Annotated[
    Texts, _create_option("--due-days", "[NAME=]DAYS", "When an outcome is due after allocation, as in 30 or 25-35.")
]
MeanOf = Annotated[Texts, _create_option("--mean-of", "[NAME=]A,B", "Compute an outcome as the mean of others.")]
IndexOf = Annotated[
    Texts, _create_option("--index-of", "[NAME=]A,B", "Compute an outcome as the mean of others' z-scores.")
]
Categories = Annotated[Texts, _create_option("--categories", "NAME=A,B", "The only values that a baseline takes.")]
PerMember = Annotated[Texts, _create_option("--per-member", "NAME", "A baseline that each member of a cluster has.")]


def _parse_type(text: str) -> Fields:
    if text.casefold() not in ("binary", "continuous"):
        raise InvalidInput(
            f"--type must be continuous or binary, got {quote_text(text)}. For a time to event, give --horizon-days."
        )
    return {"binary": text.casefold() == "binary"}


def _parse_limit(text: str) -> float | None:
    return parse_number(text) if text else None


# By parameter: the kinds of variable that it describes, and the fields that its value sets.
_OPTIONS: dict[str, tuple[tuple[str, ...], Callable[[str], Fields]]] = {
    "goal": (("outcome",), lambda text: {"goal": text.casefold()}),
    "type": (("outcome",), _parse_type),
    "horizon_days": (("outcome",), lambda text: {"horizon_days": _parse_limit(text)}),
    "minimum": (("outcome", "baseline"), lambda text: {"minimum": _parse_limit(text)}),
    "maximum": (("outcome", "baseline"), lambda text: {"maximum": _parse_limit(text)}),
    "label": (("outcome", "baseline"), lambda text: {"label": text or None}),
    "unit": (("outcome", "baseline"), lambda text: {"unit": text or None}),
    "lag": (("outcome",), lambda text: {"baseline": text or None}),
    "family": (("outcome",), lambda text: {"family": text or None}),
    "due_days": (("outcome",), lambda text: {"due_days": text or None}),
    "mean_of": (("outcome",), lambda text: {"components": parse_names([text]), "aggregate": "mean"}),
    "index_of": (("outcome",), lambda text: {"components": parse_names([text]), "aggregate": "index"}),
    "categories": (("baseline",), lambda text: {"categories": parse_names([text])}),
    "per_member": (("baseline",), lambda text: {"per_member": True}),
}
OPTION_NAMES = tuple(_OPTIONS)


def parse_variable_options(
    parameters: Mapping[str, Any], outcome_names: Sequence[str], baseline_names: Sequence[str]
) -> tuple[dict[str, Fields], dict[str, Fields]]:
    """Return the fields that a command's `parameters` set, by outcome and by baseline. The first outcome is primary."""
    # An outcome's own baseline needs no other declaration.
    lag_names = [text.rpartition("=")[2].strip() for text in parameters.get("lag") or ()]
    names_by_kind = {"outcome": outcome_names, "baseline": [*baseline_names, *filter(None, lag_names)]}
    fields_by_kind: dict[str, dict[str, Fields]] = {"outcome": {}, "baseline": {}}
    for parameter, (kinds, parse_value) in _OPTIONS.items():
        flag = "--" + parameter.replace("_", "-")
        for text in parameters.get(parameter) or ():
            name, separator, value = text.partition("=")
            if not separator and "outcome" in kinds:
                name, value = outcome_names[0], text
            kind, name = _resolve_name(flag, name.strip(), {kind: names_by_kind[kind] for kind in kinds})
            fields, new_fields = fields_by_kind[kind].setdefault(name, {}), parse_value(value.strip())
            if new_fields.keys() & fields.keys():
                raise InvalidInput(f"{flag} is given twice for {quote_text(name)}. Keep the right one.")
            fields.update(new_fields)
    return fields_by_kind["outcome"], fields_by_kind["baseline"]


def _resolve_name(flag: str, name: str, names_by_kind: Mapping[str, Sequence[str]]) -> tuple[str, str]:
    """Return the kind and the declared spelling of the first variable that `name` matches."""
    for kind, names in names_by_kind.items():
        for declared_name in names:
            if declared_name.casefold() == name.casefold():
                return kind, declared_name
    known_names = format_list([known for names in names_by_kind.values() for known in names])
    raise InvalidInput(
        f"{flag} must name a declared {' or '.join(names_by_kind)}, got {quote_text(name)}. Declare it with "
        + " or ".join(f"--{kind}" for kind in names_by_kind)
        + (f", or use: {known_names}." if known_names else ".")
    )
