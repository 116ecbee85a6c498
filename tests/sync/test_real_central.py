"""End-to-end tests against a real ODK Central. Each creates a project, and archives it afterward.

Set TSNA_TEST_CENTRAL to the server's URL, and TSNA_TEST_CENTRAL_USER and TSNA_TEST_CENTRAL_PASSWORD to an
administrator's login.
"""

import csv
import io
import os
from urllib.parse import urlsplit
from uuid import uuid4

import pytest

from tests.helpers import DATA, get_arms
from tests.sync.helpers import format_problems, get_outcomes, list_problem_subjects
from tsna_sdk import sync

URL, USER, PASSWORD = (os.environ.get(f"TSNA_TEST_CENTRAL{suffix}") for suffix in ("", "_USER", "_PASSWORD"))
pytestmark = pytest.mark.skipif(not URL, reason="requires the URL of a real ODK Central")
FORM_XML = (DATA / "central/form.xml").read_text(encoding="utf-8")


class Project:
    """A new project on the server."""

    def __init__(self, client):
        self._client = client
        self._id = client.post("/projects", json={"name": "TSNA test"}).raise_for_status().json()["id"]
        self.forms_url = f"{URL}/#/projects/{self._id}/forms"

    def send_request(self, method, path, xml=None, **options):
        headers = {"Content-Type": "application/xml"} if xml else {}
        response = self._client.request(method, f"/projects/{self._id}{path}", content=xml, headers=headers, **options)
        return response.raise_for_status()

    def submit_form(self, form_id, subject_id, income="", replaced_id=None, version=1):
        """Create a submission, or edit the one with `replaced_id`. Return the new instance id."""
        instance_id = f"uuid:{uuid4()}"
        question = "income" if version == 1 else "earnings"
        deprecated = f"<deprecatedID>{replaced_id}</deprecatedID>" if replaced_id else ""
        xml = (
            f'<data id="{form_id}" version="{version}"><subject_id>{subject_id}</subject_id>'
            f"<result><{question}>{income}</{question}></result>"
            f"<meta><instanceID>{instance_id}</instanceID>{deprecated}</meta></data>"
        )
        if replaced_id:
            self.send_request("PUT", f"/forms/{form_id}/submissions/{replaced_id}", xml)
        else:
            self.send_request("POST", f"/forms/{form_id}/submissions", xml)
        return instance_id

    def list_arms(self):
        rows = csv.DictReader(io.StringIO(self.send_request("GET", "/datasets/arms/entities.csv").text))
        return sorted((row["subject_id"], row["arm"]) for row in rows)


@pytest.fixture
def project():
    httpx = pytest.importorskip("httpx")
    with httpx.Client(base_url=f"{URL}/v1", timeout=60) as client:
        token = client.post("/sessions", json={"email": USER, "password": PASSWORD}).raise_for_status().json()["token"]
        client.headers["Authorization"] = f"Bearer {token}"
        project = Project(client)
        yield project
        project.send_request("PATCH", "", json={"archived": True})


@pytest.fixture
def trial(create_trial, project):
    """A trial with three subjects, enrolled through a form."""
    trial = create_trial(method="balanced", outcome="income")
    for form_id in ("enroll", "endline"):
        project.send_request("POST", "/forms?publish=true", FORM_XML.replace("endline", form_id))
        sync.link(trial, f"{project.forms_url}/{form_id}", roster=form_id == "enroll", id="subject_id")
    for subject_id in ("001", "002", "003"):
        project.submit_form("enroll", subject_id)
    run_sync(trial)
    return trial


def run_sync(trial, **options):
    return sync.run(trial, login=sync.Login(urlsplit(URL).netloc, PASSWORD, USER), **options)


def test_roster_allocates_submitted_subjects(trial):
    assert sorted(get_arms(trial)) == ["001", "002", "003"]
    assert trial.verify()


def test_push_is_idempotent(trial, project):
    run_sync(trial, push="arms")
    run_sync(trial, push="arms")
    assert project.list_arms() == sorted(get_arms(trial).items())


def test_push_clears_arm_of_withdrawn_subject(trial, project):
    run_sync(trial, push="arms")
    trial.withdraw("002", reason="moved")
    run_sync(trial, push="arms")
    assert ("002", "") in project.list_arms()


def test_rejected_submission_is_skipped(trial, project):
    project.submit_form("endline", "001", "120.5")
    instance_id = project.submit_form("endline", "002", "80")
    project.send_request("PATCH", f"/forms/endline/submissions/{instance_id}", json={"reviewState": "rejected"})
    run_sync(trial)
    assert get_outcomes(trial) == {"001": 120.5}


def test_invalid_value_is_problem(trial, project):
    project.submit_form("endline", "003", "abc")
    assert list_problem_subjects(run_sync(trial)) == ["003"]


def test_edited_value_requires_correct(trial, project):
    instance_id = project.submit_form("endline", "001", "120.5")
    run_sync(trial)
    project.submit_form("endline", "001", "125", replaced_id=instance_id)
    assert list_problem_subjects(run_sync(trial)) == ["001"]
    run_sync(trial, correct="edited")
    assert get_outcomes(trial) == {"001": 125}


def test_deleted_submission_is_problem_until_restored(trial, project):
    project.submit_form("endline", "001", "120.5")
    instance_id = project.submit_form("endline", "002", "95")
    run_sync(trial)
    project.send_request("DELETE", f"/forms/endline/submissions/{instance_id}")
    assert list_problem_subjects(run_sync(trial)) == ["002"]
    project.send_request("POST", f"/forms/endline/submissions/{instance_id}/restore")
    assert run_sync(trial)


def test_renamed_question_requires_renamed_option(trial, project):
    project.submit_form("endline", "001", "120.5")
    form_xml = FORM_XML.replace("income", "earnings").replace('"endline" version="1"', '"endline" version="2"')
    project.send_request("POST", "/forms/endline/draft?ignoreWarnings=true", form_xml)
    project.send_request("POST", "/forms/endline/draft/publish")
    project.submit_form("endline", "002", "55", version=2)
    assert "no longer asks" in format_problems(run_sync(trial))
    sync.link(trial, f"{project.forms_url}/endline", id="subject_id", renamed={"income": "earnings"})
    run_sync(trial)
    assert get_outcomes(trial) == {"001": 120.5, "002": 55}
