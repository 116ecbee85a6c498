"""Selects the operators' free-text reasons that a document can quote."""

import re
from collections import Counter
from functools import cached_property

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.model.ids import match_key

MAX_REASON_COUNT = 8
_WORD = re.compile(r"[^\W_]+")
_DIGIT = re.compile(r"\d")
_MONTH_AND_YEAR = re.compile(
    r"\b(January|February|March|April|May|June|July|August|September|October|November|December) 20\d\d\b"
)


class ReasonFilter:
    """Accepts every reason with `details`, and otherwise only those that cannot contain an id or a value."""

    def __init__(self, reader: TrialReader, details: bool) -> None:
        self._reader, self.details = reader, details

    def list_most_common(self, reasons: Counter[str]) -> list[tuple[str, int]]:
        """Return the most common quotable reasons with their counts, and then one entry for all others."""
        quotable_counts = Counter({reason: count for reason, count in reasons.items() if self.can_quote(reason)})
        listed = quotable_counts.most_common(MAX_REASON_COUNT)
        other_count = reasons.total() - sum(count for _, count in listed)
        label = "another reason" if listed else "not quoted, to protect subjects' identities"
        return [*listed, (label, other_count)] if other_count else listed

    def can_quote(self, reason: str) -> bool:
        """Return whether `reason` can be shown."""
        # An import's reason holds only its code.
        if self.details or re.fullmatch(r"coded \S+", reason):
            return True
        if _DIGIT.search(_MONTH_AND_YEAR.sub("", reason)):
            return False
        # An id may be any run of a few words, with whatever stands between them.
        words = list(_WORD.finditer(reason))
        phrases = {
            reason[first.start() : last.end()] for index, first in enumerate(words) for last in words[index : index + 4]
        }
        keys = list(map(match_key, phrases))
        if self._reader.contains_id(keys):
            return False
        return self._name_parts.isdisjoint(keys)

    @cached_property
    def _name_parts(self) -> set[str]:
        """The words of the ids that are names, since one of them can identify a subject."""
        names = (name for name in self._reader.iter_allocated_ids() if not _DIGIT.search(name))
        return {match_key(word) for name in names for word in _WORD.findall(name) if len(word) > 2}
