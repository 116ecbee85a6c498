"""Two blinded trials that differ only in their arms give the same output.

The commands, the SDK's calls and the console's screens are enumerated, so a new one is covered without a change here.
"""

import inspect
import shutil
import time
from collections import defaultdict
from contextlib import chdir, contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pytest
import typer

from tests.console_driver import LARGE_SIZE, get_screen_text, run_app, run_async, wait_for_text
from tests.twin_trials import (
    OBSERVED_ID,
    PENDING_ID,
    create_twins,
    describe_call,
    read_output_files,
    remove_volatile_text,
)
from tsna_sdk import Experiment, report, tables
from tsna_sdk.application.reader import TrialReader
from tsna_sdk.experiment.access import open_snapshot
from tsna_tui.cli import COMMANDS, build_app
from tsna_tui.console import ConsoleApp
from tsna_tui.console.catalog import ACTIONS
from tsna_tui.console.dialogs.picker import FilePicker
from tsna_tui.console.screens.trial import TABS
from tsna_tui.console.widgets.panels import Panel

CASES = [("adaptive", "enrolling"), ("clusters", "enrolling"), ("survival", "finished")]
# These show arms by design: the packing list, a logged unblinding, and a committee's documents.
UNBLINDING_NAMES = {"kits", "write_cards", "write_packing_list", "reveal", "reveal_all", "--all", "pool_arms"}
UNBLINDING_NAMES |= {"write_closed_report", "write_arm_key", "--key"}
# These never return, need a server, or read no existing trial.
UNUSABLE_NAMES = {"follow", "watch", "changes", "--follow", "--watch", "link", "sync", "new", "create", "close"}
SKIPPED_NAMES = UNBLINDING_NAMES | UNUSABLE_NAMES
OUTPUT_SUFFIXES = (".csv", ".html", ".jsonl")
# A POSIX time zone in which the run starts between 12:00 and 13:00.
MIDDAY_TIME_ZONE = f"MID{datetime.now(UTC).hour - 12}"
COMMON_SAMPLES = {
    "subject": OBSERVED_ID,
    "reason": "a reason",
    "value": 1,
    "values": 1,
    "name": "north",
    "site": "north",
    "backup": "backup.tsna",
}


@pytest.fixture(autouse=True)
def avoid_midnight():
    """Use `MIDDAY_TIME_ZONE`, so that both twins are created and read on the same local date."""
    # Windows cannot change the time zone of a process.
    reload_time_zone = getattr(time, "tzset", lambda: None)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("TZ", MIDDAY_TIME_ZONE)
        reload_time_zone()
        yield
    reload_time_zone()


@pytest.fixture(params=[CASES[0], *(pytest.param(case, marks=pytest.mark.slow) for case in CASES[1:])], ids="-".join)
def twins(request, tmp_path_factory):
    return create_twins(tmp_path_factory.getbasetemp(), *request.param)


@pytest.fixture
def enter_copy(tmp_path):
    """Work in a fresh copy of a twin's directory. Each copy has the same path, which messages may quote."""

    @contextmanager
    def enter(twin):
        copy = Path(shutil.copytree(twin, tmp_path / "copy"))
        with chdir(copy):
            yield copy
        shutil.rmtree(copy)

    return enter


def list_public_functions(namespace):
    names = getattr(namespace, "__all__", dir(namespace))
    return {
        name: function
        for name in names
        if not name.startswith("_") and name not in SKIPPED_NAMES
        if inspect.isroutine(function := getattr(namespace, name))
    }


def test_twins_differ_in_arms_and_in_counts_by_arm(twins, enter_copy):
    def read_counts(twin):
        with enter_copy(twin), Experiment.open("home.tsna") as trial:
            trial.reveal_all(reason="a test")
            return [(arm.allocated, arm.observed, arm.withdrawn) for arm in trial.status().arms.values()]

    assert read_counts(twins[0]) != read_counts(twins[1])


# Commands


def list_command_lines(name):
    """List the command with its required arguments: alone, with each flag, and with each type of output file."""
    parameters = typer.main.get_command(build_app(name)).commands[name].params
    samples = {"file": "home.tsna", "source": "home.tsna", "copy": "north.tsna", "table": "table.csv", "size": 50}
    samples |= COMMON_SAMPLES | {
        "amount": 300,
        "out": "output.tsna" if name in ("backup", "site") else "output{suffix}",
    }
    required = [parameter for parameter in parameters if parameter.required]
    if not required:
        return []
    arguments = [name]
    for parameter in required:
        option = parameter.opts[:1] if parameter.opts[0].startswith("--") else []
        arguments += [*option, str(samples.get(parameter.name, OBSERVED_ID))]
    flags = {parameter.opts[0] for parameter in parameters if getattr(parameter, "is_flag", False)}
    flags = sorted(flags - SKIPPED_NAMES - {"--overwrite"})
    lines = [arguments, *([*arguments, flag] for flag in flags)]
    if "--json" in flags:
        lines += [[*arguments, flag, "--json"] for flag in flags if flag != "--json"]
    suffixes = OUTPUT_SUFFIXES if "output{suffix}" in arguments else [""]
    return [[argument.format(suffix=suffix) for argument in line] for line in lines for suffix in suffixes]


def run_on_twins(twins, enter_copy, run_cli, lines):
    """Return, for each twin, what each of `lines` printed and wrote."""

    def run(twin, line):
        with enter_copy(twin) as directory:
            return remove_volatile_text("\n".join(map(str, run_cli(*line)))), read_output_files(directory)

    return [{" ".join(line): run(twin, line) for line in lines} for twin in twins]


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - SKIPPED_NAMES))
def test_command_output_is_equal(twins, enter_copy, run_cli, name):
    first, second = run_on_twins(twins, enter_copy, run_cli, list_command_lines(name))
    assert first == second


@pytest.mark.parametrize(
    "line",
    [
        "allocate home.tsna n1",
        "allocate home.tsna --roster table.csv --out list.csv",
        "allocate home.tsna --roster table.csv --assigned arm --reason guess",
        "import home.tsna table.csv --average --skip-problems",
        "log home.tsna --consumer texts --json",
        "merge home.tsna backup.tsna",
        "site home.tsna south.tsna --name south --slots 2",
    ],
)
def test_command_output_with_options_is_equal(twins, enter_copy, run_cli, line):
    first, second = run_on_twins(twins, enter_copy, run_cli, [line.split()])
    assert first == second


# The SDK


@pytest.mark.parametrize("name", sorted(list_public_functions(Experiment).keys() - {"subscribe"}))
def test_method_result_is_equal(twins, enter_copy, name):
    def call(twin):
        with enter_copy(twin), Experiment.open("home.tsna", operator="coordinator") as trial:
            events = []
            trial.subscribe(events.append)
            samples = defaultdict(lambda: OBSERVED_ID, COMMON_SAMPLES) | {
                "path": "north.tsna",
                "subjects": [PENDING_ID],
                "arms": {OBSERVED_ID: trial.design.control},
                "outcomes": {PENDING_ID: 1},
                "baselines": {PENDING_ID: {"age": 40}},
                "typed": {"age": "40"},
                "handler": events.append,
                "budget": 50,
                "funds": 300,
            }
            return describe_call(getattr(trial, name), samples), remove_volatile_text(repr(events))

    assert call(twins[0]) == call(twins[1])


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(function, id=name)
        for name, function in (list_public_functions(tables) | list_public_functions(report)).items()
        if "Experiment" in str(next(iter(inspect.signature(function).parameters.values())).annotation)
    ],
)
def test_function_result_is_equal(twins, enter_copy, function):
    def call(twin, path):
        with enter_copy(twin) as directory, Experiment.open("home.tsna") as trial:
            samples = defaultdict(lambda: path, trial=trial, source=trial)
            return describe_call(function, samples), read_output_files(directory)

    first, second = ([call(twin, path) for path in ("table.csv", "output.csv", "output.html")] for twin in twins)
    assert first == second


@pytest.mark.parametrize("what", ["subjects", "observations", "events"])
def test_frame_is_equal(twins, what):
    def read_rows(twin):
        with Experiment.open(twin / "home.tsna") as trial:
            return remove_volatile_text(tables.to_frame(trial, what, backend="polars").write_csv())

    assert read_rows(twins[0]) == read_rows(twins[1])


def test_reader_results_are_equal(twins):
    def call_methods(twin):
        with Experiment.open(twin / "home.tsna") as trial, open_snapshot(trial) as reader:
            subject = reader.get_subject(OBSERVED_ID)
            samples = defaultdict(lambda: OBSERVED_ID, subject=subject, record=next(reader.iter_records([subject])))
            samples |= dict.fromkeys(("keys", "subject_ids"), (OBSERVED_ID,))
            samples |= {"positions": [1, 2], "stage": "pilot", "bin_count": 4, "outcome": None, "member": None}
            return {name: describe_call(getattr(reader, name), samples) for name in list_public_functions(TrialReader)}

    assert call_methods(twins[0]) == call_methods(twins[1])


# The console


async def read_screen(pilot):
    """Return the screen's text once its messages are handled, and another layout changes nothing."""
    previous_text, text = None, ""
    while text != previous_text:
        await pilot.pause(0)
        pilot.app.screen._refresh_layout()
        previous_text, text = text, get_screen_text(pilot.app)
    return remove_volatile_text(text)


async def read_tabs(pilot):
    """Return the text of each tab once it has loaded, and that of each dashboard panel's details."""
    screen, texts = pilot.app.screen, {}
    for name in TABS:
        await screen.action_show(name)
        pane = screen.panes[screen.current_tab]
        await pane.load_summary()
        # The second load reads the details of the row that the first one selects.
        for _ in range(2):
            await pane.load(screen.status)
        texts[name] = await read_screen(pilot)
    for panel in screen.query(Panel):
        if section := panel.section:
            lines = (section.draw_details or section.draw)(*LARGE_SIZE)
            texts[f"panel {panel.name}"] = remove_volatile_text(f"{section.title} {[str(line) for line in lines]}")
    return texts


async def read_dialogs(pilot):
    """Return the text of each action's dialog, or else the reason why it is unavailable."""
    app, screen, texts = pilot.app, pilot.app.screen, {}
    await screen.action_show("result")
    for name in ACTIONS:
        screen.show_notice = partial(lambda name, text, **_: texts.update({name: str(text)}), name)
        await screen.action_execute(name)
        if app.screen is not screen:
            # A file picker lists sizes and times, and reads no trial.
            texts[name] = await read_screen(pilot) if not isinstance(app.screen, FilePicker) else ""
            await app.pop_screen()
    return texts


async def read_consoles(twins, enter_copy, read_texts):
    texts_by_twin = []
    for twin in twins:
        with enter_copy(twin):
            app = ConsoleApp(Experiment.open("home.tsna", operator="coordinator"))
            async with run_app(app, LARGE_SIZE) as pilot:
                await wait_for_text(app, "Next:")
                texts_by_twin.append(await read_texts(pilot))
    return texts_by_twin


@pytest.mark.slow
@run_async
async def test_tabs_are_equal(twins, enter_copy):
    first, second = await read_consoles(twins, enter_copy, read_tabs)
    assert first == second


@pytest.mark.slow
@pytest.mark.parametrize("twins", CASES[:1], indirect=True, ids="-".join)
@run_async
async def test_dialogs_are_equal(twins, enter_copy):
    first, second = await read_consoles(twins, enter_copy, read_dialogs)
    assert first == second
