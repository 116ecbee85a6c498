"""Pulling from KoboToolbox."""

import pytest

from tests.surveys import MockKobo, Response, create_json_response
from tests.sync.helpers import format_problems, get_outcomes, list_problem_subjects
from tsna_sdk import SyncError, sync

REJECTED = "validation_status_not_approved"


@pytest.fixture
def kobo(start_survey_server):
    return start_survey_server(MockKobo)


@pytest.fixture
def trial(unlinked_trial):
    return unlinked_trial


@pytest.fixture
def pull(trial, kobo):
    """Link the form with the given options, and sync."""

    def link_and_run(**options):
        sync.link(trial, kobo.url, **options)
        return sync.run(trial, login=kobo.login)

    return link_and_run


def create_form(*rows):
    """Create a form's content from rows such as "begin_group farm", "income" and "end_group"."""
    survey = []
    for row in rows:
        row_type, _, name = row.partition(" ") if row.startswith(("begin_", "end_")) else ("text", "", row)
        survey.append({"type": row_type, "$autoname": name} if name else {"type": row_type})
    return {"survey": survey}


def add_incomes(kobo, count):
    incomes = {f"{number:03}": 100 + number / 4 for number in range(1, count + 1)}
    for subject_id, income in incomes.items():
        kobo.add_submission({"subject_id": subject_id, "income": str(income)})
    return incomes


def test_all_pages_are_read(pull, trial, kobo):
    expected = add_incomes(kobo, MockKobo.PAGE_SIZE + 1)
    pull()
    assert get_outcomes(trial) == expected


def test_metadata_is_not_reported_as_removed_question(pull, kobo):
    add_incomes(kobo, 2)
    assert pull().notes == []


def test_rejected_submission_is_skipped(pull, trial, kobo):
    expected = add_incomes(kobo, 2)
    kobo.add_submission({"subject_id": "003", "income": "5"}, status=REJECTED)
    pull()
    assert get_outcomes(trial) == expected


def test_deleted_submission_is_problem(pull, kobo):
    add_incomes(kobo, 3)
    pull()
    del kobo.submissions[1]
    assert list_problem_subjects(pull()) == ["002"]


def test_empty_form_is_error_after_import(pull, kobo):
    add_incomes(kobo, 1)
    pull()
    kobo.submissions.clear()
    with pytest.raises(SyncError, match="sent no submissions"):
        pull()


def test_repeated_page_is_error(pull, kobo):
    add_incomes(kobo, 2)
    kobo.faults["/data/"] = lambda _: create_json_response({"results": kobo.submissions})
    with pytest.raises(SyncError, match="malformed"):
        pull()


def test_wrong_token_error_quotes_reason(trial, kobo):
    sync.link(trial, kobo.url)
    with pytest.raises(SyncError, match=r"refused the login.*Invalid token"):
        sync.run(trial, login=sync.Login(kobo.host, "wrong"))


def test_moved_question_keeps_all_answers(pull, trial, kobo):
    kobo.deployed_form = create_form("subject_id", "begin_group result", "income", "end_group")
    kobo.add_submission({"subject_id": "001", "income": "10"})
    kobo.add_submission({"subject_id": "002", "result/income": "20"})
    pull()
    assert get_outcomes(trial) == {"001": 10, "002": 20}


def test_unanswered_question_is_found_by_path(pull, kobo):
    kobo.deployed_form = create_form("subject_id", "begin_group result", "income", "end_group")
    kobo.add_submission({"subject_id": "001"})
    assert pull(outcome="result/income").results["aB3"].pending == 8


def test_group_named_like_outcome_is_not_column(pull, kobo):
    kobo.deployed_form = create_form("subject_id", "begin_group income", "wage", "rent", "end_group")
    kobo.add_submission({"subject_id": "001", "income/wage": "10"})
    assert "Which column" in format_problems(pull())


def test_question_removed_only_in_draft_is_read(pull, trial, kobo):
    kobo.draft_form = create_form("subject_id", "earnings")
    expected = add_incomes(kobo, 2)
    pull()
    assert get_outcomes(trial) == expected


def test_question_restored_only_in_draft_is_refused(pull, kobo):
    kobo.draft_form = kobo.deployed_form
    kobo.deployed_form = create_form("subject_id", "earnings")
    add_incomes(kobo, 2)
    assert "no longer asks 'income'" in format_problems(pull())


def test_draft_is_not_used_if_deployed_version_is_refused(pull, kobo):
    kobo.draft_form = kobo.deployed_form
    kobo.faults["/versions/v1/"] = lambda _: Response(403)
    with pytest.raises(SyncError, match="HTTP 403"):
        pull()


def test_numbered_questions_are_read(pull, trial, kobo):
    kobo.deployed_form = create_form("_1_Household_ID", "_2_Income")
    kobo.add_submission({"_1_Household_ID": "001", "_2_Income": "410"})
    pull(id="_1_Household_ID", outcome="_2_Income")
    assert get_outcomes(trial) == {"001": 410}


def test_renumbered_question_is_refused(pull, kobo):
    kobo.deployed_form = create_form("subject_id", "_3_Income")
    kobo.add_submission({"subject_id": "001", "_2_Income": "410"})
    assert "no longer asks '_2_Income'" in format_problems(pull(outcome="_2_Income"))


class TestMatrix:
    @pytest.fixture(autouse=True)
    def form(self, kobo):
        rows = ["subject_id", "begin_group farm", "begin_kobomatrix crops", "kg", "end_kobomatrix", "end_group"]
        kobo.deployed_form = create_form(*rows)
        kobo.deployed_form["survey"][2]["kobo--matrix_list"] = "crop"
        kobo.deployed_form["choices"] = [
            {"list_name": "crop", "name": "maize"},
            {"list_name": "crop", "$autovalue": "rice"},
        ]
        answers = {"farm/crops_maize/crops_maize_kg": "410", "farm/crops_beans/crops_beans_kg": "55"}
        kobo.add_submission({"subject_id": "001", **answers})

    def test_cell_is_read(self, pull, trial):
        pull(outcome="crops_maize_kg")
        assert get_outcomes(trial) == {"001": 410}

    def test_unanswered_cell_is_pending(self, pull):
        assert pull(outcome="crops_rice_kg").results["aB3"].pending == 8

    def test_removed_row_is_refused(self, pull):
        assert "no longer asks" in format_problems(pull(outcome="crops_beans_kg"))


class TestRepeatGroup:
    @pytest.fixture(autouse=True)
    def form(self, kobo):
        kobo.deployed_form = create_form("subject_id", "begin_repeat plot", "income", "end_repeat")

    def add_plots(self, kobo, subject_id, incomes, status=None):
        plots = [{"plot/income": str(income)} for income in incomes]
        kobo.add_submission({"subject_id": subject_id, "plot": plots}, status)

    def test_average_counts_equal_instances(self, pull, trial, kobo):
        self.add_plots(kobo, "001", [10, 10, 40])
        self.add_plots(kobo, "002", [7])
        pull(average=True)
        assert get_outcomes(trial) == {"001": 20, "002": 7}

    def test_conflicting_instances_require_average(self, pull, kobo):
        self.add_plots(kobo, "001", [10, 40])
        assert "average" in format_problems(pull())

    def test_rejected_submission_is_skipped(self, pull, trial, kobo):
        self.add_plots(kobo, "001", [10])
        self.add_plots(kobo, "002", [7], status=REJECTED)
        pull(average=True)
        assert get_outcomes(trial) == {"001": 10}

    def test_group_without_instances_is_pending(self, pull, kobo):
        kobo.add_submission({"subject_id": "001"})
        assert pull(average=True).results["aB3"].pending == 8

    def test_question_moved_into_group_is_refused(self, pull, kobo):
        kobo.add_submission({"subject_id": "001", "income": "10"})
        self.add_plots(kobo, "002", [7])
        assert "no longer asks 'income'" in format_problems(pull(average=True))

    def test_nested_group_is_read(self, pull, trial, kobo):
        rows = ["subject_id", "begin_repeat plot", "begin_repeat sale", "income", "end_repeat", "end_repeat"]
        kobo.deployed_form = create_form(*rows)
        plots = [{"plot/sale": [{"plot/sale/income": income}]} for income in ("10", "30")]
        kobo.add_submission({"subject_id": "001", "plot": plots})
        pull(average=True)
        assert get_outcomes(trial) == {"001": 20}

    def test_clustered_trial_reads_members(self, create_trial, kobo):
        trial = create_trial(method="balanced", outcome="income", clustered=True)
        trial.allocate_roster(["v1", "v2"])
        kobo.deployed_form = create_form("village", "begin_repeat hh", "member", "income", "end_repeat")
        households = [{"hh/member": "a", "hh/income": "10"}, {"hh/member": "b", "hh/income": "30"}]
        kobo.add_submission({"village": "v1", "hh": households})
        sync.link(trial, kobo.url, id="village")
        assert sync.run(trial, login=kobo.login).results["aB3"].new == 2
