"""A roster of candidates, validated against the design before the trial is locked."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import batched

from tsna_sdk.model.baselines import Baseline, BaselineSchema, aggregate_members, pack_baseline
from tsna_sdk.model.design import MAX_BUDGET, Design
from tsna_sdk.model.errors import DuplicateSubject, InvalidInput
from tsna_sdk.model.formatting import format_argument, format_list, quote_text
from tsna_sdk.model.id_pattern import check_id_matches
from tsna_sdk.model.ids import clean_name, match_key
from tsna_sdk.model.numbers import validate_integer
from tsna_sdk.model.subjects import Candidate, Members


def validate_members(design: Design, raw_members: object) -> tuple[str, ...]:
    """Return the distinct, valid ids of a cluster's members."""
    if isinstance(raw_members, str | bytes) or not isinstance(raw_members, Iterable):
        raise InvalidInput(
            f"members must be a list of ids, such as ['hh-1', 'hh-2'], got {format_argument(raw_members)}."
        )
    members: dict[str, str] = {}
    for name in (clean_name(member, "member") for member in raw_members):
        if match_key(name) in members:
            raise DuplicateSubject(
                f"The member {quote_text(members[match_key(name)])} is listed again as {quote_text(name)}. Remove one."
            )
        members[match_key(name)] = name
    if members and not design.clustered:
        raise InvalidInput(
            f"members must be omitted, since this trial is not clustered, got {format_list(members.values(), 3)}."
        )
    return tuple(members.values())


class CandidateParser:
    """Validates what the design needs to know of a subject before its draw."""

    def __init__(self, design: Design) -> None:
        self._design, self._schema = design, BaselineSchema(design.covariates)

    def parse_details(self, baseline: object, members: object) -> tuple[Baseline, Members]:
        """Return a candidate's baseline and members. Where members have their own values, a cluster's is their mean."""
        schema = self._schema
        values = {} if baseline is None else schema.parse_values(baseline)
        if members is None:
            return pack_baseline(schema.names, values) if values else None, ()
        member_ids = validate_members(self._design, members)
        if not isinstance(members, Mapping):
            return pack_baseline(schema.names, values), member_ids
        own_values = {}
        for member, raw_value in zip(member_ids, members.values(), strict=True):
            try:
                own_values[member] = schema.parse_values(raw_value, is_member=True)
            except InvalidInput as error:
                raise InvalidInput(f"Member {quote_text(member)}: ", error) from None
        summary = aggregate_members(schema.names, own_values.values())
        if names := [name for name in summary if name in values]:
            raise InvalidInput(f"baseline {format_list(names)} is given for the cluster and for its members. Keep one.")
        values |= summary
        return pack_baseline(schema.names, {name: values[name] for name in schema.names if name in values}), own_values


class Roster:
    """Validated candidates, in the order of the list or table that they came from."""

    def __init__(self, design: Design) -> None:
        self._design, self._parser = design, CandidateParser(design)
        self.candidates: list[Candidate] = []
        self._key_hashes: set[int] = set()
        self.source: str | None = None
        """The name that its allocations are logged with, if any."""

    @cached_property
    def by_key(self) -> dict[str, Candidate]:
        """The candidates by match key. It takes as much memory as they do, so allocation uses `iter_pages`."""
        return {match_key(candidate.subject): candidate for candidate in self.candidates}

    def iter_pages(self, size: int) -> Iterator[dict[str, Candidate]]:
        """Yield the candidates by match key, `size` at a time."""
        for page in batched(self.candidates, size, strict=False):
            yield {match_key(candidate.subject): candidate for candidate in page}

    def close(self) -> None:
        """Release the memory that `add` needs to detect duplicates. No candidate may be added afterward."""
        del self._key_hashes

    def add(self, subject: object, stratum: object = None, baseline: object = None, members: object = None) -> None:
        """Validate a candidate and append it. Raise DuplicateSubject if its id matches an earlier one."""
        name = clean_name(subject)
        check_id_matches(self._design.id_pattern, name)
        key = match_key(name)
        if hash(key) in self._key_hashes and (first := self.by_key.get(key)):
            raise DuplicateSubject(
                f"The roster lists {quote_text(first.subject)} again as {quote_text(name)}. Remove one."
            )
        if len(self.candidates) >= MAX_BUDGET:
            raise InvalidInput(f"The roster has over {MAX_BUDGET:,} subjects. Split it.")
        try:
            measured, listed = self._parser.parse_details(baseline, members)
            candidate = Candidate(name, self._design.check_stratum(stratum), measured, listed)
        except InvalidInput as error:
            raise InvalidInput(f"{quote_text(name)}: ", error) from None
        self.candidates.append(candidate)
        self._key_hashes.add(hash(key))
        if "by_key" in vars(self):
            self.by_key[key] = candidate


def validate_count(count: object) -> int | None:
    return None if count is None else validate_integer(count, "count", minimum=1)
