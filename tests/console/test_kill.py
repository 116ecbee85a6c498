"""A real console in tmux is killed in the middle of a form."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from uuid import uuid4

import pytest

from tests.helpers import TIMEOUT_SECONDS
from tsna_sdk.experiment.held_entries import HeldEntryStore


class TmuxSession:
    """Runs `command` on a tmux server of its own, whose control client prints a line for each output."""

    def __init__(self, *command):
        self._tmux = ["tmux", "-u", "-f", os.devnull, "-L", f"tsna-{uuid4().hex}"]
        self._client = subprocess.Popen(
            [*self._tmux, "-C", "new-session", "-x", "80", "-y", "24", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._watchdog = threading.Timer(TIMEOUT_SECONDS, self._client.kill)
        self._watchdog.start()

    def run(self, *arguments):
        return subprocess.run([*self._tmux, *arguments], capture_output=True, encoding="utf-8", check=False).stdout

    def wait_for_text(self, text):
        while text not in (screen := self.run("capture-pane", "-p")):
            assert self._client.stdout.read1(), f"{text!r} is not on the screen:\n{screen}"

    def kill_program(self):
        os.kill(int(self.run("display-message", "-p", "#{pane_pid}")), signal.SIGKILL)
        self._client.stdout.read()

    def close(self):
        self._watchdog.cancel()
        self.run("kill-server")
        self._client.communicate()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_kill_loses_no_confirmed_value(create_trial):
    trial = create_trial(outcome=["weight", "height", "pulse"])
    trial.allocate("p1")
    session = TmuxSession(sys.executable, "-m", "tsna_tui", "open", str(trial.path), "--operator", "team-a")
    try:
        session.wait_for_text("allocated")
        session.run("send-keys", "-l", "rp1\r12\r-999\r")
        session.wait_for_text("looks like a code")
        session.kill_program()
    finally:
        session.close()
    held_values = [held.entry.values for held in HeldEntryStore(trial).load()]
    assert (trial.subject("p1").outcome, held_values) == (12, [{"height": "-999"}])
