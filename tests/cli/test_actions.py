"""The actions and the import options that the commands and the console share."""

from dataclasses import fields

import pytest

from tsna_sdk import Design, InvalidInput, tables
from tsna_sdk.tables.options import list_option_names
from tsna_tui.actions import outcomes, subjects
from tsna_tui.cli.shell import format_for_cli
from tsna_tui.console.dialogs.import_rows import split_import_values
from tsna_tui.console.remedies import format_for_console
from tsna_tui.import_options import IMPORT_OPTIONS, OUTCOME_OPTION_NAMES, ROSTER_OPTION_NAMES, parse_import_options
from tsna_tui.parsing import parse_count


def test_every_sdk_import_option_is_declared():
    assert set(IMPORT_OPTIONS) == {field.name for field in fields(tables.ImportOptions)}


@pytest.mark.parametrize(("names", "roster"), [(ROSTER_OPTION_NAMES, True), (OUTCOME_OPTION_NAMES, False)])
def test_option_names_match_sdk(names, roster):
    assert set(names) == set(list_option_names(roster))


def test_console_fields_give_same_options_as_command():
    design = Design(budget=40, outcome=["weight", "mood"])
    field_values = {
        "id": "district, hh",
        "outcome": "weight=kg; mood=",
        "missing": "-9, mood=98, 99",
        "where": "a=1; a=2",
    }
    command_values = {
        "id": ["district", "hh"],
        "outcome": ["weight=kg", "mood="],
        "missing": ["-9", "mood=98", "mood=99"],
        "where": ["a=1", "a=2"],
    }
    expected = parse_import_options(design, command_values)
    assert parse_import_options(design, split_import_values(field_values)) == expected


def test_blank_console_fields_set_no_option():
    values = split_import_values(dict.fromkeys(("id", "outcome", "missing", "where", "yes")))
    assert parse_import_options(Design(budget=40), values).to_keywords() == {}


@pytest.mark.parametrize(
    ("format_message", "expected"), [(format_for_cli, "`tsna correct`"), (format_for_console, "c under 4 Subjects")]
)
def test_each_front_end_words_remedy_of_action(create_trial, format_message, expected):
    trial = create_trial()
    trial.allocate("a")
    assert expected in format_message(outcomes.record_outcome(trial, "a", "-999").message)


def test_amend_reports_unchanged_subject(create_trial):
    trial = create_trial(baseline="age")
    trial.allocate("a", baseline=31)
    assert subjects.amend_subject(trial, "a", "typo", None, "31", None).message == "a is unchanged."


@pytest.mark.parametrize("text", ["1200", "1,200", "1 200", "1.200"])
def test_parse_count_accepts_thousands_separator(text):
    assert parse_count(text, "Slots") == 1200


@pytest.mark.parametrize("text", ["", "-1", "2.5", "many", "9" * 19])
def test_parse_count_error_names_parameter(text):
    with pytest.raises(InvalidInput, match="Slots must be a whole number"):
        parse_count(text, "Slots")
