"""Design files: command-line spellings, and limits on depth and digits."""

import pytest

from tsna_sdk import Description, Design, InvalidDesign, InvalidInput, parse_number

BASE_FIELDS = {"budget": 80, "method": "balanced", "treatment": ["radio", "visit"]}
BASE_TEXT = 'budget = 80\nmethod = "balanced"\ntreatment = ["radio", "visit"]\n'


@pytest.fixture
def write_toml(tmp_path):
    def write_text(text):
        (tmp_path / "design.toml").write_text(text, encoding="utf-8")
        return tmp_path / "design.toml"

    return write_text


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('ratio = "1:1:2"', {"ratio": [1, 1, 2]}),
        ('ratio = "1 : 1 : 1,5"', {"ratio": [1, 1, 1.5]}),
        ('ratio = ["1", "1", "2"]', {"ratio": [1, 1, 2]}),
        ("ratio = [1, 1, 2]", {"ratio": [1, 1, 2]}),
        ('margin = "0,5"', {"margin": 0.5}),
        ('margin = ["radio=1", "visit=2"]', {"margin": {"radio": 1, "visit": 2}}),
        ('strata = "north, south"', {"strata": ["north", "south"]}),
        ('strata = ["Oak, east", "Elm"]', {"strata": ["Oak, east", "Elm"]}),
        ('goal = "Minimize"', {"goal": "minimize"}),
        ("early-stop = true", {"early_stop": True}),
        ('Control = "none"', {"control": "none"}),
    ],
)
def test_command_line_spelling_is_accepted(write_toml, line, expected):
    assert Design.from_toml(write_toml(BASE_TEXT + line)) == Design(**BASE_FIELDS, **expected)


@pytest.mark.parametrize(
    ("line", "expected"),
    [('ratio = "1:x:2"', "ratio"), ('ratio = "1:2"', "one weight"), ("Budget = 90", "twice"), ("self = 1", "no self")],
)
def test_invalid_field_is_named(write_toml, line, expected):
    with pytest.raises(InvalidDesign, match=expected):
        Design.from_toml(write_toml(BASE_TEXT + line))


@pytest.mark.parametrize("read_file", [Design.from_toml, Description.read_toml])
@pytest.mark.parametrize("depth", [30, 5_000])
@pytest.mark.parametrize("kind", ["array", "inline table", "dotted key", "table header"])
def test_deep_nesting_is_rejected(write_toml, read_file, kind, depth):
    texts = {
        "array": "a = " + "[" * depth + "]" * depth,
        "inline table": "a = " + "{a = " * depth + "1" + "}" * depth,
        "dotted key": "a." * depth + "a = 1",
        "table header": "[" + "'a' . " * depth + "a]",
    }
    with pytest.raises(InvalidInput, match="over 8 levels"):
        read_file(write_toml(texts[kind]))


@pytest.mark.parametrize("number", ["9" * 5_000, "9" * 400, "0x" + "f" * 5_000], ids=["5000", "400", "hexadecimal"])
def test_huge_integer_is_rejected(write_toml, number):
    with pytest.raises(InvalidDesign, match="too many digits"):
        Design.from_toml(write_toml(f"budget = {number}"))


def test_parse_number_rejects_overflow():
    with pytest.raises(InvalidInput, match="too large"):
        parse_number("9" * 5_000)


@pytest.mark.parametrize("argument", ["id", "value", "budget"])
def test_huge_integer_argument_is_rejected(create_trial, argument):
    trial, number = create_trial(), 10**5_000
    trial.allocate("a")
    calls = {
        "id": lambda: trial.allocate(number),
        "value": lambda: trial.record("a", number),
        "budget": lambda: Design(budget=number),
    }
    with pytest.raises(InvalidInput):
        calls[argument]()


def test_too_many_tables_are_rejected(write_toml):
    with pytest.raises(InvalidDesign, match="over 5,000 tables"):
        Design.from_toml(write_toml("[[outcome]]\n" * 5_001))
