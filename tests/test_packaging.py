import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation"]
USAGE_SCRIPT = """
import tsna_sdk.report, tsna_tui.console.app, pathlib
print(tsna_sdk.__file__, pathlib.Path(tsna_tui.console.app.__file__).with_name("console.tcss").exists())
print(tsna_sdk.report.protocol(tsna_sdk.Experiment.create("t.tsna", tsna_sdk.Design(budget=8))))
"""


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_outside_checkout(tmp_path, source):
    if source == "wheel":
        subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, ROOT], check=True)
        package = next(tmp_path.glob("*.whl"))
    elif shutil.which("git") and (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, package], check=True)

    def run_command(*command):
        environment = os.environ | {"PYTHONPATH": str(site), "PYTHONIOENCODING": "utf-8"}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8", check=True
        ).stdout

    demo = run_command(next(site.glob("*/tsna" + ".exe" * (os.name == "nt"))), "demo")
    assert "PRACTICE" in demo
    assert "Choose training" in demo
    assert run_command(sys.executable, "-c", USAGE_SCRIPT).startswith(f"{site / 'tsna_sdk' / '__init__.py'} True")
    assert (site / "tsna_sdk/py.typed").exists()
