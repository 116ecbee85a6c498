"""Actions that record, correct or retract outcomes."""

from collections.abc import Mapping, Sequence

from tsna_sdk import (
    Censored,
    Design,
    Experiment,
    InvalidInput,
    Message,
    OutcomeCorrected,
    OutcomeMissing,
    Remedy,
    Subject,
)
from tsna_sdk.model.formatting import format_exact, format_lines, format_observation_label, quote_text
from tsna_tui.actions import ActionResult
from tsna_tui.parsing import parse_outcome_value

_MISSING_VALUE_TEXTS = ("", "na", "n/a", "nan", "missing")


def _format_value_label(design: Design, subject: str, member: str | None, outcome: str | None) -> str:
    """Label a value. With several outcomes, name the primary one too, so that a misdirected value is noticed."""
    outcome_name = (outcome or design.primary.name) if design.other_outcomes else None
    return format_observation_label(subject, member, outcome_name)


def _parse_value(design: Design, text: str, outcome: str | None, censored: bool) -> float:
    value = parse_outcome_value(design, text, outcome)
    return Censored(value) if censored else value


def _describe_time(design: Design, outcome: str | None, value: float) -> str:
    """Say whether a time is an event's, so that a forgotten plus sign is noticed."""
    if not design.outcome_named(outcome).model.is_censorable:
        return ""
    return f": {'no event by' if isinstance(value, Censored) else 'the event was on'} day {format_exact(float(value))}"


def record_outcome(
    trial: Experiment,
    subject: str,
    value_texts: str | Mapping[str, str],
    outcome: str | None = None,
    member: str | None = None,
    censored: bool = False,
    date: str | None = None,
) -> ActionResult[Subject]:
    """Record one value, or a visit's values by outcome name, and warn of any that is unusual."""
    if not isinstance(value_texts, str) and (outcome or censored):
        raise InvalidInput("NAME=VALUE takes neither --outcome nor --censored. Write a censored time as NAME=30+.")
    texts = [(outcome, value_texts)] if isinstance(value_texts, str) else list(value_texts.items())
    mark_missing_remedy = Remedy("mark_missing", {})
    for _, text in texts:
        if text.strip().casefold() in _MISSING_VALUE_TEXTS:
            raise InvalidInput(
                f"value must be a number, yes or no, got {quote_text(text)}. If the outcome is missing, use ",
                mark_missing_remedy,
                ".",
            )
    values = [(name, _parse_value(trial.design, text, name, censored)) for name, text in texts]
    warnings = [trial.why_unusual(value, outcome=name, subject=subject) for name, value in values]
    values_by_name = {name or trial.design.primary.name: value for name, value in values}
    row = trial.record(subject, values_by_name, member=member, date=date)
    message = "\n".join(
        f"Recorded {format_exact(value)} for {_format_value_label(trial.design, row.subject, member, name)}"
        f"{_describe_time(trial.design, name, value)}."
        for name, value in values
    )
    if warning := " ".join(filter(None, warnings)):
        advice = Message("If it is wrong, use ", Remedy("correct", {}), " or ", mark_missing_remedy, ".")
        message = Message(f"{message} {warning} ", advice)
    return ActionResult(row, message)


def correct_outcome(
    trial: Experiment,
    subject: str,
    value_text: str,
    reason: str,
    outcome: str | None = None,
    member: str | None = None,
    censored: bool = False,
) -> ActionResult[Subject]:
    """Replace one value, report the previous one, and warn if the new one is unusual."""
    value = _parse_value(trial.design, value_text, outcome, censored)
    warning = trial.why_unusual(value, outcome=outcome, subject=subject)
    row = trial.correct(subject, value, reason=reason, outcome=outcome, member=member)
    label = _format_value_label(trial.design, row.subject, member, outcome)
    sentences = [f"Corrected {label} to {format_exact(value)}."]
    last_event = trial.history(row.subject)[-1]
    model = trial.design.outcome_named(outcome).model
    if isinstance(last_event, OutcomeCorrected) and model.decode_value(last_event.value) == value:
        sentences.append(f"It was {model.format_value(last_event.previous)}.")
    if warning:
        sentences.append(f"{warning} If it is wrong, correct it again.")
    return ActionResult(row, " ".join(sentences))


def mark_missing(
    trial: Experiment, subjects: Sequence[str], reason: str, outcome: str | None = None, member: str | None = None
) -> ActionResult[list[Subject]]:
    """Mark outcomes missing in one batch. The message truncates a long list, but names every retracted value."""
    rows = trial.mark_many_missing(subjects, reason=reason, outcome=outcome, member=member)
    confirmations, retractions = [], []
    for row in rows:
        label = format_observation_label(row.subject, member, outcome)
        last_event = trial.history(row.subject)[-1]
        if trial.design.clustered and not member and row.state != "missing":
            confirmations.append(f"No member of {label} is pending now. Recorded values stay in the analysis.")
        elif isinstance(last_event, OutcomeMissing) and last_event.previous is not None:
            previous_text = trial.design.outcome_named(outcome).model.format_value(last_event.previous)
            retractions.append(f"Marked {label} missing, and retracted its outcome of {previous_text}.")
        elif isinstance(last_event, OutcomeMissing) and last_event.follow_up:
            confirmations.append(f"Ended the follow-up of {label}. Its time so far still counts.")
        else:
            confirmations.append(f"Marked {label} missing.")
    message = "\n".join(filter(None, [format_lines(confirmations), *retractions]))
    if trial.design.other_outcomes and not outcome:
        message += " Its secondary outcomes count as missing unless they are recorded."
    return ActionResult(rows, message)


def mark_pending(
    trial: Experiment, subject: str, reason: str, outcome: str | None = None, member: str | None = None
) -> ActionResult[Subject]:
    row = trial.mark_pending(subject, reason=reason, outcome=outcome, member=member)
    return ActionResult(row, f"{format_observation_label(row.subject, member, outcome)} is pending again.")
