"""Sets TSNA up in .venv, then runs `test`, `benchmark` or any tsna command, such as `demo`."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# The extras that each job needs, and what it runs.
JOBS = {
    "test": ("[test]", ["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]),
    "benchmark": ("[peers]", ["tests.benchmarks"]),
}


def install(extras: str) -> None:
    """Install TSNA with `extras` in .venv, unless the checkout's path and pyproject.toml are unchanged."""
    # Named for the Python, so that a .venv from an earlier one is made anew.
    installed = f"installed-{sys.implementation.cache_tag}"
    marker, expected = VENV / f"{installed}{extras}", str(ROOT).encode() + (ROOT / "pyproject.toml").read_bytes()
    if marker.exists() and marker.read_bytes() == expected:
        return
    print("Setting up in .venv. This needs the internet, once.", file=sys.stderr)
    if not any(VENV.glob(f"{installed}*")):
        venv.create(VENV, clear=True, with_pip=True)
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".{extras}"], cwd=ROOT):
        sys.exit("The set-up failed, as pip says above. Check the connection, and run this again.")
    marker.write_bytes(expected)


def main(arguments: list[str]) -> int:
    """Run the job or the tsna command in `arguments`, and return its exit status."""
    if sys.hexversion < 0x030F0000:
        sys.exit("TSNA needs Python 3.15 or newer. Get it from python.org.")
    if arguments and arguments[0] in JOBS:
        extras, module = JOBS[arguments[0]]
        install(extras)
        return subprocess.call([PYTHON, "-m", *module, *arguments[1:]], cwd=ROOT)
    install("")
    return subprocess.call([PYTHON, "-m", "tsna_tui", *arguments])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
