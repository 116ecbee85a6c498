"""Reading a design from a TOML file."""

import pytest

from tsna_sdk import Design, FileError, InvalidDesign, Outcome


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("budget: 400", "not valid TOML"),
        ("budget = 400\narms = 3", "no arms"),
        ("budget = 400\n[[outcome]]\ngoal = 1", "must have a name"),
    ],
)
def test_invalid_design_file_names_cause(write_csv, text, message):
    with pytest.raises(InvalidDesign, match=message):
        Design.from_toml(write_csv(text))


def test_design_file_sets_fields(write_csv):
    text = 'budget = 90 / treatment = ["a", "é"] / margin = {a = 1} / '
    text += '[[outcome]] / name = "y" / binary = false / [[outcome]] / name = "z" / maximum = 9'
    expected = Design(budget=99, treatment=["a", "é"], margin={"a": 1}, outcome=["y", Outcome("z", maximum=9)])
    assert Design.from_toml(write_csv(text, "utf-8-sig"), budget=99) == expected


def test_absent_design_file_is_refused():
    with pytest.raises(FileError):
        Design.from_toml("absent.toml")
