"""Clocks, and the time and peak memory of a command. The benchmarks need Linux or macOS."""

import os
import subprocess
import sys
from statistics import median
from time import perf_counter

from tests.helpers import ROOT


def measure_seconds(work, *arguments):
    started = perf_counter()
    work(*arguments)
    return perf_counter() - started


def measure_interleaved(rounds, **works):
    """Return each work's median time. They take turns, so that a slow moment of the disk hits them all."""
    times = [{name: measure_seconds(work) for name, work in works.items()} for _ in range(rounds)]
    return {name: median(item[name] for item in times) for name in works}


def _run_child(command, cwd=ROOT):
    """Return the end of a command's output, and its resource usage."""
    with subprocess.Popen([str(word) for word in command], cwd=cwd, stdout=subprocess.PIPE) as child:
        tail = b""
        while piece := child.stdout.read(1 << 16):
            tail = (tail + piece)[-1 << 16 :]
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return tail, usage


def run_process(*command, cwd=ROOT):
    """Return a command's output, seconds and peak megabytes."""
    started = perf_counter()
    tail, usage = _run_child(command, cwd)
    return tail, perf_counter() - started, get_peak_megabytes(usage)


def measure_processor_seconds(*command):
    """Return a command's processor time, including its start."""
    _, usage = _run_child(command)
    return usage.ru_utime + usage.ru_stime


def get_peak_megabytes(usage):
    return usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)


def format_duration(value):
    value = float(f"{value:.3g}")
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms" if value >= 1e-3 else f"{value * 1e6:.3g} µs"
