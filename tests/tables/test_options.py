"""ImportOptions, and its fields as keyword arguments."""

from dataclasses import fields

import pytest

from tsna_sdk import InvalidInput, tables
from tsna_sdk.tables import import_outcomes, import_roster
from tsna_sdk.tables.options import list_option_names

TABLE = "plot,kg / p1,412 / p2,-999"


def test_one_object_serves_roster_and_outcomes(create_trial, write_csv):
    trial, options = create_trial(outcome="kg"), tables.ImportOptions(id="plot", missing=[-999])
    import_roster(trial, write_csv(TABLE), options)
    intake = import_outcomes(trial, write_csv(TABLE), options)
    assert (intake.new, intake.missing) == (1, 1)


def test_keyword_overrides_field(enrolled, write_csv):
    options = tables.ImportOptions(id="absent", outcome="kg", missing=[-999])
    assert import_outcomes(enrolled(["p1", "p2"]), write_csv(TABLE), options, id="plot").written


@pytest.mark.parametrize(
    ("function", "keywords"),
    [(import_outcomes, {"stratum": "plot"}), (import_outcomes, {"misssing": None}), (import_roster, {"average": True})],
)
def test_inapplicable_option_is_refused(create_trial, write_csv, function, keywords):
    with pytest.raises(InvalidInput, match=f"has no option {next(iter(keywords))}"):
        function(create_trial(), write_csv(TABLE), **keywords)


def test_options_of_other_type_are_refused(create_trial, write_csv):
    with pytest.raises(InvalidInput, match="options must be an ImportOptions, got 'plot'"):
        import_roster(create_trial(), write_csv(TABLE), "plot")


@pytest.mark.parametrize("no", [0, False])
def test_to_keywords_keeps_falsy_code(no):
    assert tables.ImportOptions(yes=1, no=no, member=[], average=False).to_keywords() == {"yes": 1, "no": no}


def test_each_field_applies_to_roster_or_outcomes():
    field_names = {field.name for field in fields(tables.ImportOptions)}
    assert {*list_option_names(roster=True), *list_option_names(roster=False)} == field_names
