"""Reads Stata and SPSS files. A cell is its code, and the sheet holds the value labels."""

from collections.abc import Collection, Iterable
from contextlib import ExitStack
from functools import cache, cached_property
from itertools import repeat
from pathlib import Path
from typing import Any

lazy import pyreadstat

from tsna_sdk.tables.names import format_cell
from tsna_sdk.tables.readers import limits
from tsna_sdk.tables.readers.numeric import convert_float
from tsna_sdk.tables.readers.sheet import HEAD_ROWS, DeclaredMissing, NumberedRows, Sheet

# One invalid byte fails the whole file in pyreadstat, and every byte is valid in this encoding.
_LATIN_1 = "ISO-8859-1"


def read_file(path: Path, open_files: ExitStack) -> list[Sheet]:
    dataset = _Dataset(path)
    return [
        Sheet("", dataset.iter_rows, dataset.row_count, labels=dataset.labels, variable_labels=dataset.variable_labels)
    ]


class _Dataset:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._has_invalid_bytes = False
        self.row_count: int = self._read_columns(None, metadataonly=True)[1].number_rows or 0
        limits.check_limit(path.name, self.row_count, limits.MAX_ROWS, "rows")
        self._head, metadata = self._read_columns(None, row_limit=HEAD_ROWS, disable_datetime_conversion=True)
        self._names = [self._decode_text(name) for name in metadata.column_names]
        self.labels = {
            index: {code: self._decode_text(label) for code, label in metadata.variable_value_labels[name].items()}
            for index, name in enumerate(metadata.column_names)
            if name in metadata.variable_value_labels
        }
        self.variable_labels = {
            index: self._decode_text(label) for index, label in enumerate(metadata.column_labels) if label
        }

    def iter_rows(self, used_columns: Collection[int] | None) -> NumberedRows:
        yield 1, self._names
        if used_columns is None:
            yield from enumerate(zip(*self._head.values(), strict=True), 2)
            return
        # Only these columns, so that an out-of-range date in another does not matter.
        data, _ = self._read_columns([self._names[index] for index in sorted(used_columns)])
        by_index = dict(zip(sorted(used_columns), data.values(), strict=True))
        columns: list[Iterable[Any]] = [by_index.get(index, repeat(None)) for index in range(max(used_columns) + 1)]
        for offset, row in enumerate(zip(*columns, strict=False)):
            is_blank = not any(format_cell(row[index]) for index in used_columns)
            yield offset + 2, [column[offset] for column in self._all_columns] if is_blank else row

    @cached_property
    def _all_columns(self) -> list[list[Any]]:
        """Only a whole row can tell an empty one from one that lacks its id."""
        return list(self._read_columns(None, disable_datetime_conversion=True)[0].values())

    def _read_columns(self, names: list[str] | None, **options: Any) -> tuple[dict[str, list[Any]], Any]:
        read = pyreadstat.read_dta if self._path.suffix.lower() == ".dta" else pyreadstat.read_sav
        options |= {"usecols": names, "output_format": "dict", "user_missing": True}
        with self._path.open("rb") as file:
            try:
                data, metadata = read(file, encoding=_LATIN_1 if self._has_invalid_bytes else None, **options)
            except pyreadstat.ReadstatError, UnicodeDecodeError:
                if self._has_invalid_bytes:
                    raise
                self._has_invalid_bytes = True
                return self._read_columns(names, **options)
        return {name: self._convert_column(values, name, metadata) for name, values in data.items()}, metadata

    def _decode_text(self, text: str) -> str:
        return text.encode(_LATIN_1).decode("utf-8", "replace") if self._has_invalid_bytes else text

    def _convert_column(self, values: Iterable[Any], name: str, metadata: Any) -> list[Any]:
        is_float32 = metadata.readstat_variable_types[name] == "float"
        missing_codes, missing_ranges = (
            metadata.missing_user_values.get(name, ()),
            metadata.missing_ranges.get(name, ()),
        )

        @cache
        def convert_cell(value: Any) -> Any:
            if value in missing_codes:
                return DeclaredMissing(f".{value}")
            if any(type(value) is type(span["lo"]) and span["lo"] <= value <= span["hi"] for span in missing_ranges):
                return DeclaredMissing(format_cell(value))
            if isinstance(value, str):
                return self._decode_text(value)
            return convert_float(value, is_float32) if isinstance(value, float) else value

        return list(map(convert_cell, values))
