"""The tables' columns. Derived tables are never migrated: another version's are rebuilt from the log."""

from typing import NamedTuple

# Raise this when the derived tables change, or the fields or defaults of State.
DERIVED_VERSION = 14
FORMAT = 3
PENDING_INDEX = "idx_subjects_pending ON subjects (position) WHERE state = 'pending'"
KEY_INDEX = "idx_subjects_key ON subjects (key)"


class Table(NamedTuple):
    columns: dict[str, type]
    key: tuple[str, ...]


_SUBJECTS = {
    "position": int,
    "subject": str,
    "arm": str,
    "stage": str,
    "probability": float,
    "stratum": str,
    "baseline": float,
    "allocated_at": str,
    "state": str,
    "outcome": float,
    "recorded_at": str,
    "arm_probability": float,
    "period": int,
    "site": str,
    "kit": int,
    "key": str,
    "events": str,
}
_OBSERVATIONS = {
    "outcome": str,
    "position": int,
    "key": str,
    "member": str,
    "state": str,
    "value": float,
    "recorded_at": str,
    "is_listed": int,
    "baselines": str,
    "events": str,
}
_OTHER_IDS = {"key": str, "position": int}
_DUE_VISITS = {"site": str, "visit": str, "allocated_at": str, "position": int}
_EVENTS = {"sequence": int, "time": str, "operator": str, "type": str, "subject": str, "data": str, "hash": bytes}
DERIVED_DEFINITIONS = {
    "subjects": Table(_SUBJECTS, ("position",)),
    "observations": Table(_OBSERVATIONS, ("outcome", "position", "key")),
    "other_ids": Table(_OTHER_IDS, ("key",)),
    "due_visits": Table(_DUE_VISITS, tuple(_DUE_VISITS)),
}
# Consumers' positions and links to forms: stored with the trial, but outside the hash chain.
_BOOKMARKS = Table({"kind": str, "name": str, "data": str}, ("kind", "name"))
TABLES = {"events": Table(_EVENTS, ("sequence",)), "bookmarks": _BOOKMARKS, **DERIVED_DEFINITIONS}
