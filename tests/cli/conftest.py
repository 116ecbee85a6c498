import shlex

import pytest


@pytest.fixture
def run_line(run_cli):
    """Run a command line and check its exit code. Return its output, or its errors if it fails, on one line."""

    def run_command_line(line, expected_exit_code=0):
        exit_code, output, errors = run_cli(*shlex.split(line))
        assert exit_code == expected_exit_code, errors
        return " ".join((errors if exit_code else output).split())

    return run_command_line
