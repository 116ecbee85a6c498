"""Questions that move, are renamed or are removed between versions of an ODK Central form."""

import pytest

from tests.helpers import get_arms
from tests.sync.helpers import INCOMES, format_problems, get_outcomes
from tsna_sdk import sync


@pytest.fixture
def pull(unlinked_trial, central):
    """Link the form with the given options, and sync."""

    def link_and_run(**options):
        sync.link(unlinked_trial, central.url, **options)
        return sync.run(unlinked_trial, login=central.login)

    return link_and_run


@pytest.fixture
def renamed_central(central):
    central.rename_income_to_earnings()
    for subject_id in ("006", "007", "008"):
        central.edit_submission(subject_id, {"result-income": str(INCOMES[subject_id])})
    central.edit_submission("004", {"result-earnings": "44"})
    return central


@pytest.mark.parametrize("outcome", [None, "income", "old", "new"])
@pytest.mark.parametrize(
    ("old_column", "new_column"), [("income", "money-income"), ("money-income", "income"), ("a-income", "b-c-income")]
)
def test_moved_question_is_read_from_both_columns(pull, unlinked_trial, central, old_column, new_column, outcome):
    rows = [f"hh_id,{new_column},{old_column},KEY,FormVersion", "002,102,,b,2", "001,,101,a,1"]
    central.set_form(["/hh_id", "/" + new_column.replace("-", "/")], {"endline": rows})
    pull(outcome={"old": old_column, "new": new_column}.get(outcome, outcome))
    assert get_outcomes(unlinked_trial) == {"001": 101, "002": 102}


def test_question_moved_twice_is_read_from_all_columns(pull, unlinked_trial, central):
    rows = ["hh_id,b-income,a-income,income,KEY", "003,103,,,c", "002,,102,,b", "001,,,101,a"]
    central.set_form(["/hh_id", "/b", "/b/income"], {"endline": rows})
    pull()
    assert get_outcomes(unlinked_trial) == {"001": 101, "002": 102, "003": 103}


def test_question_moved_and_renamed_is_read_from_all_columns(pull, unlinked_trial, central):
    rows = ["hh_id,b-earnings,earnings,income,KEY", "003,103,,,c", "002,,102,,b", "001,,,101,a"]
    central.set_form(["/hh_id", "/b", "/b/earnings"], {"endline": rows})
    pull(renamed={"income": "earnings"})
    assert get_outcomes(unlinked_trial) == {"001": 101, "002": 102, "003": 103}


def test_roster_reads_moved_id_question(create_trial, central):
    trial = create_trial()
    central.set_form(["/intro", "/intro/hh_id"], {"endline": ["intro-hh_id,hh_id,KEY", "h2,,b", ",h1,a"]})
    sync.link(trial, central.url, roster=True)
    sync.run(trial, login=central.login)
    assert sorted(get_arms(trial)) == ["h1", "h2"]


@pytest.mark.parametrize(
    "rows",
    [["001,101,7,a,", "002,,8,b,"], ["001,101,,a,1", "002,,8,b,1"]],
    ids=["answered in one row", "answered in one version"],
)
class TestRemovedQuestionWithSameName:
    @pytest.fixture(autouse=True)
    def form(self, central, rows):
        header = "hh_id,farm-income,income,KEY,FormVersion"
        central.set_form(["/hh_id", "/farm", "/farm/income"], {"endline": [header, *rows]})

    def test_is_not_merged(self, pull, unlinked_trial):
        pull(outcome="farm-income")
        assert get_outcomes(unlinked_trial) == {"001": 101}

    def test_is_refused(self, pull):
        assert "no longer asks 'income'" in format_problems(pull())


class TestQuestionMovedIntoRepeatGroup:
    @pytest.fixture(autouse=True)
    def form(self, central):
        tables = {
            "endline": ["hh_id,income,KEY", "002,,b", "001,101,a"],
            "endline-plot": ["income,PARENT_KEY,KEY", "10,b,b/plot[1]", "20,b,b/plot[2]"],
        }
        central.set_form(["/hh_id", "/plot*", "/plot/income"], tables)

    def test_retired_column_is_refused(self, pull):
        assert "no longer asks 'income'" in format_problems(pull())

    def test_sheet_selects_repeat_group(self, pull, unlinked_trial):
        pull(sheet="endline-plot", average=True)
        assert get_outcomes(unlinked_trial) == {"002": 15}


def test_question_moved_within_repeat_group_is_read_from_both_columns(pull, unlinked_trial, central):
    tables = {
        "endline": ["hh_id,KEY", "002,b", "001,a"],
        "endline-plot": ["sales-income,income,PARENT_KEY,KEY", "20,,b,b/farm/plot[1]", ",10,a,a/farm/plot[1]"],
    }
    central.set_form(["/hh_id", "/farm", "/farm/plot*", "/farm/plot/sales", "/farm/plot/sales/income"], tables)
    pull(average=True)
    assert get_outcomes(unlinked_trial) == {"001": 10, "002": 20}


def test_retired_sheet_of_moved_repeat_group_is_refused(pull, central):
    tables = {
        "endline": ["hh_id,KEY", "002,b", "001,a"],
        "endline-plot~1": ["income,PARENT_KEY,KEY", "10,a,a/plot[1]"],
        "endline-plot~2": ["income,PARENT_KEY,KEY", "20,b,b/farm/plot[1]"],
    }
    central.set_form(["/hh_id", "/farm", "/farm/plot*", "/farm/plot/income"], tables)
    assert "no longer asks 'income'" in format_problems(pull(sheet="endline-plot~1", average=True))


def test_unrelated_removed_question_does_not_block_average(pull, unlinked_trial, central):
    central.set_form(["/hh_id", "/income"], {"endline": ["hh_id,income,phone,KEY", "001,10,555,a", "001,20,,b"]})
    pull(average=True)
    assert get_outcomes(unlinked_trial) == {"001": 15}


def test_renamed_question_is_problem(pull, renamed_central):
    assert "no longer asks 'result-income'" in format_problems(pull(id="subject_id"))


@pytest.mark.parametrize("outcome", ["income", "earnings"])
def test_renamed_option_reads_both_columns(pull, unlinked_trial, renamed_central, outcome):
    pull(id="subject_id", outcome=outcome, renamed={"income": "earnings"})
    assert get_outcomes(unlinked_trial) == INCOMES | {"004": 44}
