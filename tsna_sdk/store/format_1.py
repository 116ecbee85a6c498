"""Supplies the fields that format-1 rows lack. These values describe existing files, and must never change."""

import re
from hashlib import sha256
from typing import Any

RULES = "1-6020d03c"
_ALLOCATOR = "shuffled-blocks"
_BOUNDARY = {"height": 1.1, "power": 0.4}
_DESIGN_DEFAULTS = {
    "treatment": "treatment",
    "control": "control",
    "outcome": "outcome",
    "goal": "maximize",
    "binary": False,
    "minimum": None,
    "maximum": None,
    "method": "field",
    "pilot_fraction": None,
    "baseline": None,
    "strata": (),
    "margin": 0.0,
    "early_stop": False,
    "stop_rule": "choose",
    "cap": False,
    "ratio": None,
    "keep_control": True,
    "take_up": None,
    "clustered": False,
    "cluster_weight": "members",
    "id_pattern": None,
    "rationale": None,
}
_DERIVED_TYPES = ("pilot_closed", "enrollment_stopped", "recommendation_issued")
_TABLE_NAME = re.compile(r"(?i).*\.(csv|tsv|tab|txt|dat|xls[xmb]?|ods|dta|z?sav)")
_TRIAL_FILE_NAME = re.compile(r"(?i).*\.(tsna|db\b|sqlite).*")


def add_missing_fields(event_type: str, fields: dict[str, Any]) -> None:
    """Add the current format's fields to `fields`, in place."""
    fields.update(origin=_derive_origin(event_type, fields), number=0)
    if event_type == "experiment_created":
        design = _DESIGN_DEFAULTS | fields["design"]
        fields.update(design=design, allocator=_ALLOCATOR, boundary=_BOUNDARY, seed_by_hand=None)
    elif event_type in _DERIVED_TYPES:
        fields["rules"] = RULES
    if event_type == "pilot_closed":
        fields["shares"] = dict(zip(fields["sds"], (fields["pi_hat"], 1 - fields["pi_hat"]), strict=True))
    if event_type == "recommendation_issued":
        fields["recommendation"]["treatment"] = next(iter(fields["recommendation"]["means"]))
    if source := fields.pop("source", None):
        fields["imported_from"], fields["merged_from"] = _split_source(event_type, source)


def _derive_origin(event_type: str, fields: dict[str, Any]) -> str:
    """Hash the fields that a merge preserves, so that an event and its merged copy get the same id."""
    stable_fields = [event_type, *map(fields.get, ("time", "operator", "subject", "value", "text"))]
    return sha256("\n".join(map(str, stable_fields)).encode()).hexdigest()[:20]


def _split_source(event_type: str, source: str) -> tuple[str | None, str | None]:
    """Split `source` into `imported_from` and `merged_from`. It named a table, trial files, or both."""
    first, *intermediate_copies = source.split(", through ")
    is_table = _is_table_name(event_type, first)
    copies = intermediate_copies if is_table else [first, *intermediate_copies]
    return first if is_table else None, copies[-1] if copies else None


def _is_table_name(event_type: str, name: str) -> bool:
    """Return whether `name` is an imported table, as opposed to a merged trial file.

    If the extension is inconclusive, a first value counts as imported and any other change as merged. A later import
    then overwrites no manual decision.
    """
    if not event_type.startswith("outcome_"):
        return False
    if _TABLE_NAME.fullmatch(name):
        return True
    return event_type == "outcome_recorded" and not _TRIAL_FILE_NAME.fullmatch(name)
