"""Validation of a link's URL and options. No test here sends a request."""

import pytest

from tsna_sdk import InvalidInput, sync


@pytest.mark.parametrize(
    ("url", "expected_message"),
    [
        ("http://central.example.org/projects/1/forms/a", "use https"),
        ("https://ada:hunter2@central.example.org/projects/1/forms/a", "a login"),
        ("https://central.example.org/v1/key/hunter2/projects/1/forms/a", "a login"),
        ("https://central.example.org/?token=hunter2", "no form"),
        ("central.example.org/projects/1/forms/a", "not a"),
    ],
)
def test_link_rejects_invalid_url_without_quoting_it(create_trial, url, expected_message):
    trial = create_trial()
    with pytest.raises(InvalidInput, match=f"(?i){expected_message}") as raised:
        sync.link(trial, url)
    assert "hunter2" not in str(raised.value)
    assert sync.links(trial) == {}


def test_link_drops_query_string(create_trial):
    assert (
        sync.link(create_trial(), "https://redcap.example.org/api/?token=hunter2").url
        == "https://redcap.example.org/api/"
    )


def test_link_rejects_option_that_writes_file(create_trial):
    with pytest.raises(InvalidInput, match=r"has no .*\bout\b"):
        sync.link(create_trial(), "https://redcap.example.org/api/", roster=True, out="arms.csv")


def test_link_does_not_replace_other_form_with_same_default_name(create_trial):
    trial = create_trial()
    sync.link(trial, "https://central.example.org/projects/1/forms/endline")
    with pytest.raises(InvalidInput, match="Another link is named 'endline'"):
        sync.link(trial, "https://central.example.org/projects/2/forms/endline")


def test_unlink_rejects_unknown_name(create_trial):
    with pytest.raises(InvalidInput, match="name must be the name of a link, got 'endline'"):
        sync.unlink(create_trial(), "endline")
