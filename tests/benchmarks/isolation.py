"""Runs a function in a fresh process, on Linux or macOS."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

from tests.benchmarks.measuring import get_peak_megabytes


def preload_modules(*modules):
    """Have every fresh process start with these imported."""
    multiprocessing.set_forkserver_preload(list(modules))


def _call_with_peak(function, arguments):
    return function(*arguments), get_peak_megabytes(resource.getrusage(resource.RUSAGE_SELF))


def run_isolated_with_peak(function, *arguments):
    """Call a function in a fresh process; return its result and peak megabytes."""
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_call_with_peak, function, arguments).result()


def run_isolated(function, *arguments):
    """For what loads libraries or starts an app, which must not speed up or slow down the next job."""
    result, _ = run_isolated_with_peak(function, *arguments)
    return result
