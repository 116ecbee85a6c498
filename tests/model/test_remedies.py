import ast
import pickle
import re

import pytest

from tests.helpers import ROOT, enroll
from tsna_sdk import AwaitingPilot, Design, Message, Problem, Remedy


def test_error_remedies_survive_pickling(create_trial):
    trial = create_trial()
    with pytest.raises(AwaitingPilot, match=r"close_pilot\(reason=\.\.\.\)") as error:
        enroll(trial, 13, None)
    expected = (Remedy("close_pilot", {"reason": ...}), Remedy(None, {"extend_pilot": True}))
    assert error.value.remedies == pickle.loads(pickle.dumps(error.value)).remedies == expected


def test_nested_message_keeps_remedies():
    problem = Problem((3,), "a", Message("Use ", Remedy(None, {"sheet": "b"}), "."))
    assert Message("Fix: ", problem).worded(lambda remedy: remedy.options["sheet"].upper()) == "Fix: Row 3: Use B."


def test_sdk_strings_name_no_command_option():
    texts = (
        node.value
        for path in (ROOT / "tsna_sdk").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    assert [text for text in texts if re.search(r"(?<![\w-])--[a-z]|`tsna ", text)] == []


def test_new_help_shows_design_field_descriptions(run_cli):
    shown = " ".join(re.sub(r"[│|]", "", run_cli("new", "--help")[1]).split())
    for field in Design.model_fields.values():
        assert " ".join(field.description.split()[:3]) in shown
