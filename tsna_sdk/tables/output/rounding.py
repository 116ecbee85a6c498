"""Rounds the allocation shares in an export if they came from a withdrawn value, which exact shares would reveal."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.model.derived_events import PilotClosed, round_share
from tsna_sdk.model.events import Event
from tsna_sdk.model.subjects import Subject

_SHARE_FIELDS = "probability", "arm_probability", "pi_hat", "shares"


class ShareRounder:
    """Rounds the shares of each erased pilot result and, if the current one is erased, all that follow from it."""

    def __init__(self, reader: TrialReader) -> None:
        self._reader = reader
        results = list(reader.iter_events(["pilot_closed"])) if reader.design.adapts else []
        self._is_current_erased = bool(results) and results[-1].is_erased

    def round_subject(self, subject: Subject) -> Subject:
        return replace(subject, **_round_fields(subject)) if self._is_current_erased else subject

    def iter_events(self) -> Iterator[Event]:
        """Yield the trial's redacted events, with their shares and the pilot's SDs rounded."""
        for event in self._reader.iter_events():
            if isinstance(event, PilotClosed) and event.is_erased and event.adapts:
                # The file's two digits can fix a value to a few percent of the SD.
                sds = {arm: sd and float(f"{sd:.1g}") for arm, sd in event.sds.items()}
                yield event.model_copy(update=_round_fields(event) | {"sds": sds})
            elif self._is_current_erased:
                yield event.model_copy(update=_round_fields(event))
            else:
                yield event


def _round_fields(record: Event | Subject) -> dict[str, Any]:
    """Return the shares of `record`, rounded. The pilot's own probabilities come from the design alone."""
    if getattr(record, "stage", None) == "pilot":
        return {}
    return {name: _round_shares(value) for name in _SHARE_FIELDS if (value := getattr(record, name, None))}


def _round_shares(shares: float | tuple[float, ...] | dict[str, float]) -> object:
    if isinstance(shares, dict):
        return {arm: round_share(share) for arm, share in shares.items()}
    return tuple(map(round_share, shares)) if isinstance(shares, tuple) else round_share(shares)
