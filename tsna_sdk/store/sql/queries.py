"""A transaction's read queries, in SQL that both databases accept. The `Transaction` protocol documents them."""

import json
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import starmap
from typing import Any, ClassVar, Protocol, get_args

from pydantic_core import from_json, to_json

from tsna_sdk.domain.subject_aggregate import EXCLUDED, SHARED, Entry, ObservationKey
from tsna_sdk.model.baselines import Baseline, MemberBaselines
from tsna_sdk.model.ids import fold_case, get_key_stem, match_key, printable
from tsna_sdk.model.results import Secret
from tsna_sdk.model.subjects import Subject, SubjectState
from tsna_sdk.store.codec import Head, StoredEvent
from tsna_sdk.store.protocol import PAGE_SIZE, ArmSums
from tsna_sdk.store.sql.tables import TABLES
lazy from tsna_sdk.domain.trial_data import SubjectRow

SUBJECT_COLUMNS = [field.name for field in fields(Subject)]
BASELINE_INDEX = SUBJECT_COLUMNS.index("baseline")
_COLUMN_LIST = ", ".join(SUBJECT_COLUMNS)
_POSITION_OF_LISTED = (
    "coalesce((SELECT position FROM subjects WHERE subjects.key = listed.value), "
    "(SELECT position FROM other_ids WHERE other_ids.key = listed.value AND position > 0), 0)"
)
# Literals, since the planner cannot match a parameter to a partial index.
_STATE_CONDITIONS = {state: f"state = '{state}'" for state in get_args(SubjectState)}
_IS_COUNTED = "state != 'void' AND stage != 'elsewhere'"


class Cursor(Protocol):
    """The part of a DB-API cursor that the queries use."""

    def __iter__(self) -> Iterator[Any]: ...

    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...


def decode_baseline(stored: Any) -> Baseline:
    """Decode a stored baseline. Multiple baselines and categories are stored as JSON."""
    return from_json(stored) if type(stored) is str else stored  # type: ignore[no-any-return]


def _decode_member_baselines(stored: str) -> MemberBaselines:
    """Decode a JSON array, or the bare value that stands for an array of one."""
    values = from_json(stored)
    return [values] if isinstance(values, float | str | bool) else values


def _decode_subject(row: Sequence[Any]) -> Subject:
    if type(row[BASELINE_INDEX]) is str:
        row = [*row[:BASELINE_INDEX], decode_baseline(row[BASELINE_INDEX]), *row[BASELINE_INDEX + 1 :]]
    return Subject(*row)


class Queries(ABC):
    """A list is passed as one JSON parameter, since databases limit a statement's parameter count."""

    TEXT_LIST: ClassVar[str]
    """A table named `listed`, whose column `value` has the items of a parameter that is a JSON array."""
    INTEGER_LIST: ClassVar[str]
    FLOOR: ClassVar[str]
    """A format string that rounds a non-negative number down to an integer."""
    CONCATENATE: ClassVar[str] = "string_agg"
    """The aggregate function that joins text with a separator."""
    hides_secret: bool
    _absent_bookmark_kinds: set[str]
    """The kinds that are known to have no bookmark, which need no query."""

    @abstractmethod
    def execute(self, sql: str, parameters: Sequence[object] = ()) -> Cursor:
        """Run a statement whose parameters are marked with ?."""

    @abstractmethod
    def flush(self) -> None:
        """Send the buffered writes, so that a query sees them."""

    def _query(self, sql: str, *parameters: object) -> Cursor:
        self.flush()
        return self.execute(sql, parameters)

    def _select_events(self, condition: str, *parameters: object, limit: int | None = None) -> Iterator[StoredEvent]:
        sql = f"SELECT * FROM events WHERE {condition} ORDER BY sequence" + (f" LIMIT {limit:d}" if limit else "")
        return starmap(StoredEvent, self._query(sql, *parameters))

    def get_secret(self) -> Secret | None:
        row = None if self.hides_secret else self._query("SELECT seed, salt FROM secret").fetchone()
        return Secret(*row) if row else None

    def read_head(self) -> Head:
        row = self._query("SELECT sequence, hash FROM events ORDER BY sequence DESC LIMIT 1").fetchone()
        return Head(*row) if row else Head()

    def read_events(self, after: int, limit: int = PAGE_SIZE) -> list[StoredEvent]:
        return list(self._select_events("sequence > ?", after, limit=limit))

    def read_event_columns(self, after: int, through: int, separator: str) -> tuple[str, ...]:
        names = "CAST(sequence AS text)", "time", "operator", "type", "coalesce(subject, '')", "data"
        columns = ", ".join(f"{self.CONCATENATE}({name}, ?)" for name in names)
        sql = f"SELECT {columns} FROM events WHERE sequence > ? AND sequence <= ?"
        return tuple(self._query(sql, *[separator] * len(names), after, through).fetchone())

    def read_allocation_rows(self) -> Iterable[tuple[int, str, str, str]]:
        sql = "SELECT sequence, time, subject, data FROM events WHERE type = 'subject_allocated' ORDER BY sequence"
        return self._query(sql)

    def read_events_of_types(self, types: Sequence[str], after: int = 0) -> Iterator[StoredEvent]:
        return self._select_events(
            f"type IN (SELECT value FROM {self.TEXT_LIST}) AND sequence > ?", json.dumps(types), after
        )

    def read_events_with_fields(self, fields: Sequence[str]) -> Iterator[StoredEvent]:
        return self._select_events(
            " OR ".join("instr(data, ?) > 0" for _ in fields), *(f'"{name}":' for name in fields)
        )

    def read_imported_events(self, source: str) -> Iterator[StoredEvent]:
        return self._select_events("instr(data, ?) > 0", f'"imported_from":{to_json(source).decode()}')

    def count_events(self, after: int, types: Sequence[str]) -> int:
        sql = f"SELECT count(*) FROM events WHERE sequence > ? AND type IN (SELECT value FROM {self.TEXT_LIST})"
        return int(self._query(sql, after, json.dumps(types)).fetchone()[0])

    def has_table(self, name: str) -> bool:
        """Return False for a table that an older format lacks until its first write."""
        return True

    def get_bookmarks(self, kind: str) -> dict[str, str]:
        if kind in self._absent_bookmark_kinds or not self.has_table("bookmarks"):
            return {}
        rows = self._query("SELECT name, data FROM bookmarks WHERE kind = ? ORDER BY name", kind).fetchall()
        if not rows:
            self._absent_bookmark_kinds.add(kind)
        return dict(rows)

    def iter_allocated_ids(self) -> Iterator[str]:
        rows = self._query(
            "SELECT coalesce(subject, '') FROM events "
            "WHERE sequence > 1 AND type = 'subject_allocated' ORDER BY sequence"
        )
        return (str(name) for (name,) in rows)

    def read_history(
        self, subject: Subject, outcomes: Sequence[str] = (), member_key: str | None = None
    ) -> list[StoredEvent]:
        return self.get_events_at(self.list_event_sequences(subject, outcomes, member_key))

    def list_event_sequences(
        self, subject: Subject, outcomes: Sequence[str] = (), member_key: str | None = None
    ) -> list[int]:
        sql = f"SELECT events FROM observations WHERE outcome IN (SELECT value FROM {self.TEXT_LIST}) AND position = ?"
        if member_key is None:
            sql += " UNION ALL SELECT events FROM subjects WHERE position = ?"
        else:
            sql += " AND key = ?"
        rows = self._query(
            sql, json.dumps(outcomes), subject.position, subject.position if member_key is None else member_key
        )
        return [int(sequence) for (listed,) in rows for sequence in listed.split(",")]

    def get_events_at(self, sequences: Sequence[int]) -> list[StoredEvent]:
        return list(self._select_events(f"sequence IN (SELECT value FROM {self.INTEGER_LIST})", json.dumps(sequences)))

    def get_head_at(self, sequence: int) -> Head:
        row = self._query("SELECT sequence, hash FROM events WHERE sequence = ?", sequence).fetchone()
        return Head(*row) if row else Head()

    def find_subjects(self, keys: Sequence[str]) -> dict[str, Subject]:
        rows = self._query(
            f"SELECT listed.value, {_COLUMN_LIST} FROM {self.TEXT_LIST} CROSS JOIN subjects "
            f"WHERE subjects.position = {_POSITION_OF_LISTED}",
            json.dumps(keys),
        )
        return {key: _decode_subject(columns) for key, *columns in rows}

    def get_positions(self, keys: Sequence[str]) -> list[int]:
        # Both databases return a list's items in order.
        return [
            position
            for (position,) in self._query(f"SELECT {_POSITION_OF_LISTED} FROM {self.TEXT_LIST}", json.dumps(keys))
        ]

    def get_marks(self, keys: Sequence[str]) -> dict[str, int]:
        sql = (
            f"SELECT key, position FROM other_ids WHERE key IN (SELECT value FROM {self.TEXT_LIST}) "
            "AND position IN (?, ?)"
        )
        return dict(self._query(sql, json.dumps(keys), EXCLUDED, SHARED).fetchall())

    def find_reused_keys(self) -> list[tuple[str, int]]:
        suffixed = " UNION ALL ".join(
            f"SELECT substr(key, 1, instr(key, '@') - 1) AS stem, position FROM {table} WHERE instr(key, '@') > 1"
            for table in ("subjects", "other_ids")
        )
        return self._query(
            f"SELECT stem, position FROM ({suffixed}) AS suffixed "
            "WHERE position > 0 AND stem IN (SELECT key FROM other_ids WHERE position > 0) ORDER BY position"
        ).fetchall()

    def find_first_pending_by_site(self) -> dict[str | None, int]:
        sql = "SELECT site, min(position) FROM subjects WHERE state = 'pending' GROUP BY site"
        return dict(self._query(sql).fetchall())

    def count_from(self, site: str | None, position: int) -> int:
        sql = f"SELECT count(*) FROM subjects WHERE position >= ? AND coalesce(site, '') = ? AND {_IS_COUNTED}"
        return int(self._query(sql, position, site or "").fetchone()[0])

    def get_subjects_at(self, positions: Sequence[int]) -> list[Subject]:
        sql = (
            f"SELECT {_COLUMN_LIST} FROM subjects "
            f"WHERE position IN (SELECT value FROM {self.INTEGER_LIST}) ORDER BY position"
        )
        return list(map(_decode_subject, self._query(sql, json.dumps(positions))))

    def read_subjects(
        self, after: int, limit: int = PAGE_SIZE, state: SubjectState | None = None, search: str = ""
    ) -> list[Subject]:
        conditions = ["(stage != 'elsewhere' OR outcome IS NOT NULL)", *([_STATE_CONDITIONS[state]] if state else [])]
        if not search:
            return self._select_subjects(conditions, [], after, limit)
        text = printable(search)
        (exact_position,) = self.get_positions([match_key(text)])
        # The database prefilters by key. Python applies the exact filter, since SQL case folding differs.
        conditions.append("(position = ? OR instr(key, ?) > 0)")
        parameters: list[object] = [exact_position, get_key_stem(text)]
        if (
            not state
            and not after
            and len(candidates := self._find_positions_by_substring(get_key_stem(text))) < PAGE_SIZE
        ):
            conditions.append(f"position IN (SELECT value FROM {self.INTEGER_LIST})")
            parameters.append(json.dumps([*candidates, exact_position]))
        matches: list[Subject] = []
        folded_text = fold_case(text)
        while len(matches) < limit and (page := self._select_subjects(conditions, parameters, after, limit)):
            matches += [
                subject
                for subject in page
                if subject.position == exact_position or folded_text in fold_case(subject.subject)
            ]
            after = page[-1].position
            if len(page) < limit:
                break
        return matches[:limit]

    def _select_subjects(
        self, conditions: list[str], parameters: list[object], after: int, limit: int
    ) -> list[Subject]:
        sql = f"SELECT {_COLUMN_LIST} FROM subjects WHERE position > ? AND {' AND '.join(conditions)} ORDER BY position"
        return list(map(_decode_subject, self._query(f"{sql} LIMIT ?", after, *parameters, limit)))

    def _find_positions_by_substring(self, stem: str) -> list[int]:
        """Return up to `PAGE_SIZE` unordered positions, by scanning only the key index, which is small."""
        rows = self._query("SELECT position FROM subjects WHERE instr(key, ?) > 0 LIMIT ?", stem, PAGE_SIZE)
        return [position for (position,) in rows]

    def iter_derived_table(self, name: str) -> Iterable[tuple[object, ...]]:
        return self._query(f"SELECT * FROM {name} ORDER BY {', '.join(TABLES[name].key)}")

    def _format_listed_observations(self) -> str:
        """Return a FROM clause for the observations of a list of outcomes, at a list of positions."""
        return (
            f"observations WHERE outcome IN (SELECT value FROM {self.TEXT_LIST}) "
            f"AND position IN (SELECT value FROM {self.INTEGER_LIST})"
        )

    def read_entries(self, positions: Sequence[int], outcomes: Sequence[str]) -> dict[int, dict[ObservationKey, Entry]]:
        rows = self._query(
            "SELECT position, outcome, key, member, state, value, recorded_at, is_listed, baselines "
            f"FROM {self._format_listed_observations()}",
            json.dumps(outcomes),
            json.dumps(positions),
        )
        entries: dict[int, dict[ObservationKey, Entry]] = defaultdict(dict)
        for position, outcome, key, member, state, value, recorded_at, is_listed, baselines in rows:
            entry = Entry(
                member,
                state,
                value,
                recorded_at,
                bool(is_listed),
                _decode_member_baselines(baselines) if baselines else None,
            )
            entries[position][ObservationKey(position, key, outcome)] = entry
        return entries

    def has_member(self, keys: Sequence[str]) -> bool:
        sql = f"SELECT 1 FROM observations WHERE key IN (SELECT value FROM {self.TEXT_LIST}) LIMIT 1"
        return bool(self._query(sql, json.dumps(keys)).fetchone())

    def read_subject_rows(self, through: int) -> Iterable[SubjectRow]:
        return self._query(
            "SELECT site, period, stratum, arm, probability, state, outcome FROM subjects "
            "WHERE position <= ? ORDER BY position",
            through,
        )

    def read_baselines(self, through: int) -> list[Baseline]:
        rows = self._query("SELECT baseline FROM subjects WHERE position <= ? ORDER BY position", through)
        stored_values = [stored for (stored,) in rows]
        # One document parses about twice as fast as one for each subject.
        documents = iter(from_json(f"[{','.join([stored for stored in stored_values if type(stored) is str])}]"))
        return [next(documents) if type(stored) is str else stored for stored in stored_values]

    def read_member_baselines(self, through: int, outcome: str) -> list[tuple[int, str, MemberBaselines]]:
        rows = self._query(
            "SELECT position, key, baselines FROM observations "
            "WHERE outcome = ? AND baselines IS NOT NULL AND position <= ? ORDER BY position, key",
            outcome,
            through,
        )
        return [(position, key, _decode_member_baselines(baselines)) for position, key, baselines in rows]

    def read_members(self, through: int, outcome: str) -> Iterable[tuple[int, str, str]]:
        return self._query(
            "SELECT position, key, state FROM observations WHERE outcome = ? AND position <= ?", outcome, through
        )

    def read_values(self, through: int, outcome: str) -> Iterable[tuple[int, str, float]]:
        return self._query(
            "SELECT position, key, value FROM observations "
            "WHERE outcome = ? AND value IS NOT NULL AND position <= ? ORDER BY position, key",
            outcome,
            through,
        )

    def read_subject_values(self, through: int, outcome: str) -> Iterable[tuple[int, float]]:
        return self._query(
            "SELECT position, value FROM observations "
            "WHERE outcome = ? AND value IS NOT NULL AND position <= ? ORDER BY position",
            outcome,
            through,
        )

    def count_members(self, through: int, outcome: str) -> Iterable[tuple[int, int, int]]:
        return self._query(
            "SELECT position, count(*), count(CASE WHEN state = 'pending' THEN 1 END) FROM observations "
            "WHERE outcome = ? AND position <= ? GROUP BY position",
            outcome,
            through,
        )

    def get_outcome_range(self, outcome: str | None = None) -> tuple[float, float, int] | None:
        if outcome is None:
            cursor = self._query("SELECT min(outcome), max(outcome), count(outcome) FROM subjects")
        else:
            cursor = self._query(
                "SELECT min(value), max(value), count(value) FROM observations WHERE outcome = ?", outcome
            )
        low, high, count = cursor.fetchone()
        return (low, high, count) if count else None

    def compute_histogram(self, low: float, width: float, bins: int) -> list[tuple[str, int, int]]:
        index = self.FLOOR.format("(outcome - ?) / ?")
        sql = f"SELECT arm, {index} AS bin, count(*) FROM subjects WHERE outcome IS NOT NULL GROUP BY arm, bin"
        counts: Counter[tuple[str, int]] = Counter()
        for arm, bin_index, count in self._query(sql, low, width):
            counts[arm, min(bin_index, bins - 1)] += count
        return [(*cell, count) for cell, count in counts.items()]

    def sum_by_arm(self, origin: float, after: int, through: int) -> dict[str, ArmSums]:
        rows = self._query(
            "SELECT arm, count(*), count(y), coalesce(sum(y), 0), coalesce(sum(y * y), 0) "
            "FROM (SELECT arm, outcome - ? AS y "
            f"FROM subjects WHERE position > ? AND position <= ? AND {_IS_COUNTED}) AS centered GROUP BY arm",
            origin,
            after,
            through,
        )
        return {arm: ArmSums(*sums) for arm, *sums in rows}

    def count_enrolled(self, after: int, through: int) -> list[tuple[str | None, int, str]]:
        return self._query(
            "SELECT stratum, count(*), max(allocated_at) FROM subjects "
            f"WHERE position > ? AND position <= ? AND {_IS_COUNTED} GROUP BY stratum",
            after,
            through,
        ).fetchall()

    def list_changed_ids(self, after: int) -> list[str]:
        rows = self._query(
            "SELECT DISTINCT subject FROM events WHERE sequence > ? AND subject IS NOT NULL "
            "AND type NOT IN ('subject_excluded', 'subject_readmitted')",
            after,
        )
        return [subject_id for (subject_id,) in rows]

    def _select_due_visits(
        self, columns: str, site: str, visit: str | None, allocated_before: str, suffix: str = ""
    ) -> Cursor:
        source = "due_visits WHERE visit = ? AND site = ?"
        if visit is None:
            source = f"subjects WHERE state = 'pending' AND {_IS_COUNTED} AND coalesce(site, '') = ?"
        parameters = [site] if visit is None else [visit, site]
        return self._query(
            f"SELECT {columns} FROM {source} AND allocated_at < ? {suffix}", *parameters, allocated_before
        )

    def count_due_visits(self, site: str, visit: str | None, allocated_before: str) -> int:
        return int(self._select_due_visits("count(*)", site, visit, allocated_before).fetchone()[0])

    def read_due_visits(
        self, site: str, visit: str | None, allocated_before: str, limit: int | None
    ) -> list[tuple[str, int]]:
        suffix = "ORDER BY allocated_at, position" + ("" if limit is None else f" LIMIT {limit:d}")
        return self._select_due_visits("allocated_at, position", site, visit, allocated_before, suffix).fetchall()
