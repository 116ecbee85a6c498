"""Times TSNA beside its peers. Prints each ratio with its target, and the rows of docs/explanation/performance.md."""

import argparse
import os
import platform
import sqlite3
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from tests.benchmarks.groups import DEFAULT_GROUPS, OPTIONAL_GROUPS
from tests.benchmarks.isolation import preload_modules
from tests.benchmarks.pages import format_table
from tests.benchmarks.rows import Figure, Ratio

GROUPS = DEFAULT_GROUPS | OPTIONAL_GROUPS
# Libraries that load on first use are a cost of the command, not of the call.
PRELOADED_MODULES = ("tests.benchmarks.features", "chardet", "scipy.special", "sqlite_utils")


def parse_group_names():
    descriptions = (
        f"  {name:<12}{group.__doc__}{'' if name in DEFAULT_GROUPS else ' Only by name.'}"
        for name, group in GROUPS.items()
    )
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(["groups:", *descriptions]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("groups", nargs="*", choices=GROUPS, metavar="GROUP", help="run only these groups of rows")
    return parser.parse_args().groups or list(DEFAULT_GROUPS)


def run_group(name, directory):
    """Return the rows of the group `name`, and print each ratio as it is measured."""
    rows, started = [], perf_counter()
    for row in GROUPS[name](directory):
        rows.append(row)
        if isinstance(row, Ratio):
            print(*row.format_cells(), sep=" | ", flush=True)
    print(f"The group {name} took {perf_counter() - started:.0f} seconds.\n", flush=True)
    return rows


def print_tables(rows):
    ratios = [row.format_cells() for row in rows if isinstance(row, Ratio)]
    print(format_table(["ratio", "measured", "target", "met"], ratios))
    machine = f"{platform.system()} on {platform.machine()} with {os.cpu_count()} cores"
    print(f"\nMeasured on {machine}, with Python {platform.python_version()} and SQLite {sqlite3.sqlite_version}:\n")
    print(format_table(["Task", "Result", "Comparison"], [row for row in rows if isinstance(row, Figure)]))


def main():
    names, started = parse_group_names(), perf_counter()
    preload_modules(*PRELOADED_MODULES)
    # Not the system's temporary directory, which may live in memory and never sync.
    with TemporaryDirectory(dir=".", prefix=".benchmark-") as scratch:
        print_tables([row for name in names for row in run_group(name, Path(scratch).resolve())])
    print(f"\nThe run took {perf_counter() - started:.0f} seconds.")


if __name__ == "__main__":
    main()
