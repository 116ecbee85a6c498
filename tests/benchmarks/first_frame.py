"""From starting the process to its first frame, in a real terminal device."""

import os
import pty
import subprocess
import sys
from statistics import median
from time import perf_counter

from tests.benchmarks.features import TSNA

BARE = """
from textual.app import App
from textual.widgets import Static

class Bare(App):
    def compose(self):
        yield Static("allocated, pilot")

Bare().run()
"""


def measure_time_to_text(command, text, directory):
    controller, device = pty.openpty()
    terminal = os.environ | {"TERM": "xterm-256color", "COLUMNS": "100", "LINES": "30"}
    # As on every run but the first, which asks who is working.
    terminal["TSNA_OPERATOR"] = "benchmark"
    started = perf_counter()
    with subprocess.Popen(command, stdin=device, stdout=device, stderr=device, cwd=directory, env=terminal) as child:
        os.close(device)
        output = b""
        while text not in output:
            output += os.read(controller, 1 << 16)
        elapsed = perf_counter() - started
        child.kill()
    os.close(controller)
    return elapsed


def measure_first_frames(directory, small_path, large_path):
    """Return the median seconds to each case's first frame. For a trial, that frame must show its figures."""
    cases = {
        "bare": ([sys.executable, "-c", BARE], b"allocated, pilot"),
        "start": ([TSNA], b"New trial"),
        "small": ([TSNA, small_path], b"allocated, pilot"),
        "large": ([TSNA, large_path], b"allocated, pilot"),
    }
    times = [{name: measure_time_to_text(*case, directory) for name, case in cases.items()} for _ in range(3)]
    return {name: median(item[name] for item in times) for name in cases}
