"""What a study is, in its authors' words. Unlike the design, this can change at any time."""

import json
from collections.abc import Mapping, Sequence
from datetime import date
from os import PathLike
from typing import Any, Literal
lazy from difflib import get_close_matches

from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.events import Event
from tsna_sdk.model.formatting import format_argument, format_list, join_words, quote_text
from tsna_sdk.model.ids import clean_text, match_key
from tsna_sdk.model.records import Readable, describe_fields
from tsna_sdk.model.toml_files import read_toml

DATES = ("start", "end", "intervention_start", "intervention_end", "registered_on")
MAX_INVESTIGATORS = 200


class Description(Readable):
    """What registries and journals ask of a study, beyond its design. Whatever has not been given is empty.

    Attributes:
        title: The study's full title.
        investigators: Who runs it, the principal one first. Give each one's affiliation too.
        question: What it sets out to learn, and why.
        eligibility: Who can take part, and who cannot.
        interventions: What each arm gets, by the arm's name.
        measurement: How and when the outcomes are measured.
        sample_size: The reason for the size, beyond any plan's.
        start: When enrollment starts, as in 2027-03-01.
        end: When the last outcome is due.
        ethics: The committee, its approval's number and its date.
        registry_id: The registry, and the number that it gave.
        registered_on: The date of that registration.
        public_title: A title for lay readers.
        condition: The problem or health condition that is studied.
        keywords: Its topics, for a registry's index.
        countries: The countries where subjects enroll.
        setting: The places where it is carried out.
        intervention_start: When the first subject is treated.
        intervention_end: When treatment ends.
        blinding: Who is blinded to the arms, and how.
        contact: An address for public and scientific queries.
        sponsor: The organization that is responsible for the study.
        other_sponsors: Any secondary sponsors.
        funding: Who pays for it, and their role.
        other_ids: The study's identifiers at funders or other registries.
        data_sharing: Whether and how the subjects' data will be shared.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=400))
        >>> trial.describe(start="2027-03-01").start
        datetime.date(2027, 3, 1)
    """

    title: str | None = None
    investigators: tuple[str, ...] = ()
    question: str | None = None
    eligibility: str | None = None
    interventions: dict[str, str] = {}
    measurement: str | None = None
    sample_size: str | None = None
    start: date | None = None
    end: date | None = None
    ethics: str | None = None
    registry_id: str | None = None
    registered_on: date | None = None
    public_title: str | None = None
    condition: str | None = None
    keywords: str | None = None
    countries: str | None = None
    setting: str | None = None
    intervention_start: date | None = None
    intervention_end: date | None = None
    blinding: str | None = None
    contact: str | None = None
    sponsor: str | None = None
    other_sponsors: str | None = None
    funding: str | None = None
    other_ids: str | None = None
    data_sharing: str | None = None

    @staticmethod
    def read_toml(path: str | PathLike[str]) -> dict[str, Any]:
        """Read a description file, whose keys are these fields.

        Args:
            path: The TOML file.

        Returns:
            The fields that it names, for `Experiment.describe`.

        Raises:
            FileError: The file cannot be read.
            InvalidInput: It is not TOML, or has a key that is no field.

        Example:
            >>> _ = Path("study.toml").write_text('Title = "Vouchers for maize"', "utf-8")
            >>> Description.read_toml("study.toml")
            {'title': 'Vouchers for maize'}
        """
        fields = read_toml(path, "description", 'title = "Vouchers for maize"', InvalidInput)
        return {_resolve_field_name(name): value for name, value in fields.items()}

    def __str__(self) -> str:
        values = self.model_dump(exclude_defaults=True)
        if self.investigators:
            values["investigators"] = "; ".join(self.investigators)
        if self.interventions:
            values["interventions"] = "; ".join(f"{arm}: {text}" for arm, text in self.interventions.items())
        return "\n".join(f"{name}: {value}" for name, value in values.items()) or "The study is not described yet."


describe_fields(Description)


def update_description(before: Description, fields: Mapping[str, Any], arms: Sequence[str]) -> Description:
    """Return `before` with `fields` changed. An arm that the new interventions omit keeps its text."""
    changes = {
        _resolve_field_name(name): _parse_field(_resolve_field_name(name), value) for name, value in fields.items()
    }
    if changes.get("interventions"):
        by_arm = before.interventions | {
            _resolve_arm(name, arms): text for name, text in changes["interventions"].items()
        }
        changes["interventions"] = {arm: by_arm[arm] for arm in arms if by_arm.get(arm)}
    after = before.model_copy(update=changes)
    for first, last in (("start", "end"), ("intervention_start", "intervention_end")):
        if (getattr(after, first) or date.min) > (getattr(after, last) or date.max):
            raise InvalidInput(
                f"{last} must not be before {first} ({getattr(after, first)}), got {getattr(after, last)}. "
                "Check both dates."
            )
    return after


def format_description_toml(description: Description, arms: Sequence[str]) -> str:
    """Return a TOML template with every field, its meaning as a comment, and its value or a blank."""
    lines = []
    for name, value in description.model_dump(mode="json").items():
        lines.append(f"# {Description.model_fields[name].description}")
        if name == "interventions":
            lines += [f"{name}.{_format_toml_value(arm)} = {_format_toml_value(value.get(arm, ''))}" for arm in arms]
        else:
            lines.append(f"{name} = {_format_toml_value('' if value is None else value)}")
        lines.append("")
    return "\n".join(lines)


def _format_toml_value(value: object) -> str:
    """Format a string or a list of strings, whose JSON is also valid TOML."""
    return json.dumps(value, ensure_ascii=False)


def _resolve_field_name(raw_value: str) -> str:
    """Return the field that `raw_value` names, ignoring case, hyphens and spaces."""
    name = raw_value.strip().lower().replace("-", "_").replace(" ", "_")
    if name not in Description.model_fields:
        close_matches = get_close_matches(name, Description.model_fields, 1)
        advice = (
            f"Did you mean {close_matches[0]}?"
            if close_matches
            else f"Use: {format_list(Description.model_fields, 30)}."
        )
        raise InvalidInput(f"A description has no {quote_text(raw_value)}. {advice}")
    return name


def _resolve_arm(raw_value: object, arms: Sequence[str]) -> str:
    """Return the one of `arms` that `raw_value` matches."""
    for arm in arms:
        if match_key(arm) == match_key(str(raw_value).strip() or " "):
            return arm
    raise InvalidInput(f"{quote_text(raw_value)} is not an arm. Use: {format_list(arms, 20)}.")


def _parse_field(name: str, value: Any) -> Any:
    """Convert `value` to the type of the field `name`."""
    label = name.replace("_", " ")
    if name == "interventions":
        if value and not isinstance(value, Mapping):
            raise InvalidInput(f"interventions must map each arm to its text, got {format_argument(value)}.")
        return {arm: _parse_text(text, "intervention") for arm, text in (value or {}).items()}
    if name == "investigators":
        investigators = value if isinstance(value, list | tuple) else [value]
        if len(investigators) > MAX_INVESTIGATORS:
            raise InvalidInput(
                f"investigators must have at most {MAX_INVESTIGATORS} names, got {len(investigators):,}. "
                "Name the group instead."
            )
        return tuple(filter(None, (_parse_text(item, "investigator") for item in investigators)))
    if name in DATES and (text := _parse_text(value, label)):
        try:
            return date.fromisoformat(text[:10] if isinstance(value, date) else text)
        except ValueError:
            raise InvalidInput(
                f"{name} must be a year, month and day, as in 2027-03-01, got {quote_text(text)}."
            ) from None
    if isinstance(value, list | tuple):
        value = "; ".join(filter(None, (_parse_text(item, label) for item in value)))
    return _parse_text(value, label)


def _parse_text(value: object, label: str) -> str | None:
    """Return `value` as validated text, or None if it is blank."""
    if value is None or not str(value).strip():
        return None
    if not isinstance(value, str | date | int | float):
        raise InvalidInput(f"{label} must be text, got {format_argument(value)}.")
    return clean_text(str(value), label)


class StudyDescribed(Event):
    """The study's description was given or changed.

    Attributes:
        changes: The new value of each field that changed, as JSON has it.
        reason: Why, if that was given.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=400), operator="team-a")
        >>> _ = trial.describe(title="Vouchers for maize")
        >>> print(trial.last_saved())
        team-a described the study's title
    """

    type: Literal["study_described"] = "study_described"
    changes: dict[str, Any]
    reason: str | None = None

    @property
    def what_changed(self) -> str:
        """The fields' names, in words."""
        return join_words(self.changes).replace("_", " ")

    def _describe_action(self) -> str:
        return f"described the study's {self.what_changed}" + (f": {self.reason}" if self.reason else "")
