"""Converts a KoboToolbox form and its nested submissions to tables: one for submissions, one for each repeat group."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from pydantic import BaseModel, Field

from tsna_sdk.sync.downloads import ColumnChanges, Download, Record, RecordTable, create_archive, list_columns
from tsna_sdk.sync.http_client import JsonObject

# A question's name cannot contain a space, so no repeat group has this name.
MAIN_SHEET = "all submissions"
# Keys that the server adds. The form builder names the question "1. Income" _1_Income, which does not match.
_METADATA_KEY = re.compile(r"_[a-z]|__version__|meta/|formhub/")
# The columns by which the importer joins a repeat group to its submissions.
_JOIN_COLUMNS = ("PARENT_KEY", "KEY")


class _SurveyRow(BaseModel):
    type: str = ""
    name: str | None = None
    autoname: str | None = Field(None, alias="$autoname")
    matrix_list: str | None = Field(None, alias="kobo--matrix_list")


class _Choice(BaseModel):
    list_name: str | int | None = None
    name: str | int | None = None
    autovalue: str | int | None = Field(None, alias="$autovalue")


class FormContent(BaseModel):
    survey: list[_SurveyRow] = []
    choices: list[_Choice] = []


def build_download(form: FormContent, submissions: Sequence[JsonObject]) -> Download:
    """Build the tables of `submissions`, and find the columns that `form` no longer has."""
    question_paths = _list_question_paths(form, list_columns(submissions))
    question_names = {_get_name(path) for paths in question_paths.values() for path in paths}
    records: dict[str, list[Record]] = {sheet_name: [] for sheet_name in (MAIN_SHEET, *question_paths)}
    for submission in submissions:
        status = submission.get("_validation_status")
        answers = submission | {"_validation_status": status.get("uid") if isinstance(status, dict) else status}
        for key in submission.keys() - question_paths.keys():
            if isinstance(answers[key], list) and _is_metadata(key, question_names):
                del answers[key]
        for sheet_name, record in _flatten_answers(MAIN_SHEET, answers, str(submission["_id"])):
            records.setdefault(sheet_name, []).append(record)

    tables, changes = {}, {}
    for sheet_name, sheet_records in records.items():
        merged_records = _merge_moved_questions(sheet_records)
        columns = list_columns(merged_records) or list(_JOIN_COLUMNS)
        answered_names = set(map(_get_name, columns))
        current_paths = question_paths.get(sheet_name, [])
        current_names = set(map(_get_name, current_paths))
        retired = [
            column
            for column in columns
            if question_names and _get_name(column) not in current_names and not _is_metadata(column, question_names)
        ]
        # A question without any answer is in no submission.
        columns += [path for path in current_paths if _get_name(path) not in answered_names]
        tables[sheet_name] = RecordTable(columns, merged_records)
        changes[sheet_name] = ColumnChanges(retired)
    return Download(create_archive(tables), is_empty=not submissions, changes=changes)


def _get_name(path: str) -> str:
    return path.rpartition("/")[2]


def _is_metadata(key: str, question_names: Collection[str]) -> bool:
    return key in _JOIN_COLUMNS or (key not in question_names and _METADATA_KEY.match(key) is not None)


def _list_question_paths(form: FormContent, submission_keys: Sequence[str]) -> dict[str, list[str]]:
    """List the paths of the form's questions by sheet name, with each matrix expanded as in the deployed XForm."""
    paths: dict[str, list[str]] = defaultdict(list)
    open_groups: list[tuple[str, _SurveyRow]] = []
    for row in form.survey:
        name = row.autoname or row.name or ""
        if re.match("begin[_ ]", row.type):
            open_groups.append((name, row))
        elif re.match("end[_ ]", row.type):
            del open_groups[-1:]
        elif name:
            repeat_names = [group_name for group_name, group in open_groups if group.type.endswith("repeat")]
            sheet_name = repeat_names[-1] if repeat_names else MAIN_SHEET
            group_names = [group_name for group_name, _ in open_groups]
            if open_groups and open_groups[-1][1].type.endswith("kobomatrix"):
                for row_group in _list_matrix_groups(*open_groups[-1], form, submission_keys):
                    paths[sheet_name].append("/".join([*group_names[:-1], row_group, f"{row_group}_{name}"]))
            else:
                paths[sheet_name].append("/".join([*group_names, name]))
    return paths


def _list_matrix_groups(name: str, matrix: _SurveyRow, form: FormContent, submission_keys: Sequence[str]) -> list[str]:
    """List a matrix's groups, MATRIX_ROW for each row, from its choice list or else from the submissions."""
    choices = [choice for choice in form.choices if str(choice.list_name) == matrix.matrix_list]
    if choices:
        return [f"{name}_{choice.autovalue if choice.name in (None, '') else choice.name}" for choice in choices]
    group_names = dict.fromkeys(_get_name(key.rpartition("/")[0]) for key in submission_keys)
    return [group_name for group_name in group_names if group_name.startswith(f"{name}_")]


def _flatten_answers(
    sheet_name: str, answers: JsonObject, key: str, parent_key: str = ""
) -> Iterator[tuple[str, Record]]:
    """Yield the sheet name and record of `answers`, and then of each repeat instance nested in them."""
    record: dict[str, Any] = {path: value for path, value in answers.items() if not isinstance(value, list | dict)}
    yield sheet_name, record | ({"PARENT_KEY": parent_key} if parent_key else {}) | {"KEY": key}
    for path, instances in answers.items():
        if not isinstance(instances, list):
            continue
        for position, instance in enumerate(instances, 1):
            if isinstance(instance, dict):
                yield from _flatten_answers(_get_name(path), instance, f"{key}/{path}[{position}]", key)


def _merge_moved_questions(records: Sequence[Record]) -> list[Record]:
    """Key each answer by its question's latest path. Questions that share a name within a record stay distinct."""
    latest_paths: dict[str, str] = {}
    duplicate_names: set[str] = set()
    for paths in dict.fromkeys(tuple(record) for record in reversed(records)):
        names = list(map(_get_name, paths))
        duplicate_names |= {name for name, count in Counter(names).items() if count > 1}
        latest_paths = dict(zip(names, paths, strict=True)) | latest_paths
    unique_paths = {name: path for name, path in latest_paths.items() if name not in duplicate_names}
    return [{unique_paths.get(_get_name(path), path): value for path, value in record.items()} for record in records]
