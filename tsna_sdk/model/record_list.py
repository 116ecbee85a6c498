"""A list of named tuples that is stored by column, for the rows of a large table."""

from array import array
from collections.abc import Iterable, Iterator, MutableSequence, Sequence
from itertools import batched, repeat
from typing import Any, NamedTuple, overload

# Records are transposed this many at a time, which is faster than one by one.
_CHUNK_SIZE = 1_000


class RecordList[R: NamedTuple](Sequence[R]):
    """It takes 8 bytes for each field of a record, and builds the records again as they are read.

    `integer_field` names a field that is never None, such as a row number, and that then needs no `int` objects.
    """

    def __init__(self, record_class: type[R], records: Iterable[R] = (), integer_field: str | None = None) -> None:
        self._record_class = record_class
        self._stored: list[MutableSequence[Any]] = [
            array("q") if name == integer_field else [] for name in record_class._fields
        ]
        self._appended: list[R] = []
        self.extend(records)

    def append(self, record: R) -> None:
        self._appended.append(record)
        if len(self._appended) == _CHUNK_SIZE:
            self._get_columns()

    def extend(self, records: Iterable[R]) -> None:
        if isinstance(records, RecordList):
            self._extend_columns(self._get_columns(), records._get_columns())
            return
        for chunk in batched(records, _CHUNK_SIZE, strict=False):
            self._extend_columns(self._get_columns(), zip(*chunk, strict=True))

    def pop(self) -> R:
        return self._record_class._make([column.pop() for column in self._get_columns()])

    def get_column(self, name: str) -> Sequence[Any]:
        """Return the field `name` of every record, without a copy."""
        return self._get_columns()[self._record_class._fields.index(name)]

    def select(self, indexes: Sequence[int]) -> list[R]:
        """Return the records at `indexes`."""
        return list(self._iter_records(map(column.__getitem__, indexes) for column in self._get_columns()))

    def __len__(self) -> int:
        return len(self._stored[0]) + len(self._appended)

    def __iter__(self) -> Iterator[R]:
        return self._iter_records(self._get_columns())

    @overload
    def __getitem__(self, index: int) -> R: ...

    @overload
    def __getitem__(self, index: slice) -> list[R]: ...

    def __getitem__(self, index: int | slice) -> R | list[R]:
        return self.select(range(len(self))[index]) if isinstance(index, slice) else self.select([index])[0]

    def __setitem__(self, index: int, record: R) -> None:
        for column, value in zip(self._get_columns(), record, strict=True):
            column[index] = value

    def _get_columns(self) -> list[MutableSequence[Any]]:
        """Return the columns, after moving the appended records into them."""
        if self._appended:
            self._extend_columns(self._stored, zip(*self._appended, strict=True))
            self._appended.clear()
        return self._stored

    @staticmethod
    def _extend_columns(columns: Sequence[MutableSequence[Any]], new_columns: Iterable[Iterable[Any]]) -> None:
        for column, values in zip(columns, new_columns, strict=True):
            column.extend(values)

    def _iter_records(self, columns: Iterable[Iterable[Any]]) -> Iterator[R]:
        # This is what `_make` does, with no call of Python code for each record.
        return map(tuple.__new__, repeat(self._record_class), zip(*columns, strict=True), strict=False)
