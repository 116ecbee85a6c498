"""The benchmark's groups. Each takes a scratch directory that they share, and yields `Ratio` and `Figure` rows."""

from pathlib import Path
from statistics import median
from tempfile import mkdtemp

from tests.benchmarks import (
    analysis,
    analyze_command,
    balance,
    clinical_trial,
    due_lists,
    features,
    first_frame,
    growth,
    peers,
    randomization,
    real_study,
    scripts,
    sharing,
    simulators,
    startup,
    studies,
)
from tests.benchmarks.isolation import run_isolated, run_isolated_with_peak
from tests.benchmarks.measuring import format_duration
from tests.benchmarks.pages import format_table
from tests.benchmarks.rows import AT_LEAST, AT_MOST, MAX_GROWTH, Figure, Ratio, build_growth_row

MAIN_ROUND_COUNT = 2
CLINICAL_SIZES = (2_000, 20_000)
MILLION = 1_000_000
MAX_PEAK_MEGABYTES = 400


def create_subdirectory(directory):
    """Create an empty directory, so that a job's files cannot collide with another's."""
    return Path(mkdtemp(dir=directory))


def measure_season(directory, season, size, interface="SDK", last_step=None):
    """Return each step's seconds, and each step's peak megabytes."""
    results = list(features.run_season(create_subdirectory(directory), season, size, interface, last_step))
    return {name: seconds for name, seconds, _ in results}, {name: peak for name, _, peak in results}


def print_step_times(times_by_heading):
    steps = dict.fromkeys(step for times in times_by_heading.values() for step in times)
    rows = [
        [step, *(format_duration(times[step]) if step in times else "-" for times in times_by_heading.values())]
        for step in steps
    ]
    print(format_table(["step", *times_by_heading], rows), flush=True)


def sum_both_waves(times, name):
    return times[name] + times[f"{name}, pilot"]


def run_main_case(directory):
    """The main case: 20,000 subjects, three arms, 100 strata, 9 baselines and 10 outcomes."""
    directory = create_subdirectory(directory)
    real_study.write_inputs(directory)
    rounds = [real_study.measure_round(directory) for _ in range(MAIN_ROUND_COUNT)]
    for command, target in real_study.TARGETS.items():
        ratio = median(times[command] / times["floor"] for times in rounds)
        seconds = median(times[command] for times in rounds)
        yield Ratio(f"`tsna {command}`: processor time / the floor's", ratio, AT_MOST, target)
        yield Figure(f"`tsna {command}`, main case", format_duration(seconds), f"{ratio:.1f} × the bare loop's time")
    seconds, ratio = startup.measure_finished_status(directory, directory / "study.tsna")
    yield Ratio("`tsna status`: processor time once finished / on a new plain trial", ratio, AT_MOST, 1.5)
    yield Figure("`tsna status`, finished main case", format_duration(seconds), f"{ratio:.1f} × a new trial's time")
    if result := run_isolated(analysis.compare_with_estimatr, directory):
        seconds, rate = result
        yield Ratio("analysis of the main case: rate / estimatr's", rate, AT_LEAST, 10)
        yield Figure("`analyze()`, main case", format_duration(seconds), f"{rate:.0f} × estimatr's rate")


def run_startup(directory):
    """The time of quick commands, and the console's first frame and responses."""
    seconds, ratios = startup.measure_commands(create_subdirectory(directory))
    for command, target in (("tsna status", 1.3), ("tsna record", 1.5)):
        name = f"`{command}`: processor time"
        yield Ratio(f"{name} / importing sqlite_utils, pydantic and rich", ratios[command], AT_MOST, target)
        yield Ratio(f"{name} / `optuna studies`", seconds[command] / seconds["optuna studies"], AT_MOST, 1)
    comparison = f"{ratios['tsna status']:.1f} × importing sqlite_utils, pydantic and rich"
    yield Figure("`tsna status`, new trial", format_duration(seconds["tsna status"]), comparison)
    small, large = (features.get_running_trial(directory, size) for size in (1_000, 100_000))
    frames = first_frame.measure_first_frames(directory, small, large)
    for name, what in (("start", "start screen"), ("small", "1,000 subjects"), ("large", "100,000 subjects")):
        yield Ratio(
            f"console's first frame, {what} / a bare Textual app's", frames[name] / frames["bare"], AT_MOST, 2.5
        )
    comparison = f"{frames['large'] / frames['bare']:.1f} × a bare Textual app's time"
    yield Figure("Opening the console, 100,000 subjects", format_duration(frames["large"]), comparison)
    for name in ("allocate", "record"):
        step = features.FIELD_SEASON.steps[name]
        times = [run_isolated(features.measure_console_step, path, step.console) for path in (small, large)]
        yield Ratio(f"console, {name}: key to confirmation at 100,000 / at 1,000", times[1] / times[0], AT_MOST, 1.5)


def run_single_writes(directory):
    """One subject at a time on SQLite, beside raw sqlite3, Optuna and eventsourcing."""
    small, medium, large = (features.get_running_trial(directory, size) for size in (1_000, 10_000, 100_000))
    times = peers.measure_single_writes(create_subdirectory(directory), small, large)
    name, ratio = "allocate and record", times["small"] / times["sqlite3"]
    yield Ratio(f"{name}: elapsed time / two one-row commits with the same settings", ratio, AT_MOST, 1.5)
    yield Ratio(f"{name}: rate / Optuna's on SQLite", times["Optuna SQLite"] / times["small"], AT_LEAST, 5)
    yield Ratio(f"{name}: time at 100,000 subjects / at 1,000", times["large"] / times["small"], AT_MOST, 1.3)
    comparison = f"{ratio:.1f} × the time of two one-row SQLite commits"
    yield Figure("`allocate` and `record` of one subject", format_duration(times["small"]), comparison)
    speed = peers.measure_reopening_speed(create_subdirectory(directory), medium, 10_000)
    yield Ratio("reopen and status, 10,000 subjects: speed / fastest peer's", speed, AT_LEAST, 5)
    for kind in ("processes", "threads"):
        longest = peers.measure_longest_wait(create_subdirectory(directory), kind)
        yield Ratio(f"eight {kind} flat out: longest wait in seconds", longest, AT_MOST, 2)
    for call, cost in run_isolated(studies.measure_single_calls, create_subdirectory(directory)).items():
        yield Ratio(f"{call}, 20 arms and 50 outcomes: time / a plain trial's", cost, AT_MOST, 1.5)


def run_server(directory):
    """Many writers on PostgreSQL, if it is installed."""
    for writer_count, rates in sharing.measure_server_rates().items():
        name = f"PostgreSQL, {writer_count} writers"
        over_optuna, over_bare = rates["TSNA"] / rates["Optuna"], rates["TSNA"] / rates["bare"]
        yield Ratio(f"{name}: subjects a second / Optuna's", over_optuna, AT_LEAST, 5)
        yield Ratio(f"{name}: subjects a second / bare transactions'", over_bare, AT_LEAST, 0.5)
        comparison = f"{over_optuna:.1f} × Optuna's rate, {over_bare:.2f} × bare transactions'"
        if writer_count == min(sharing.WRITERS):
            yield Figure(name, f"{rates['TSNA']:.0f} subjects a second", comparison)


def run_field_season(directory):
    """Every step of a plain trial through the SDK, with up to 100,000 subjects."""
    season = features.FIELD_SEASON
    small, _ = measure_season(directory, season, 1_000, last_step="interim comparison")
    medium, _ = measure_season(directory, season, 10_000)
    peer_times = peers.measure_fastest_peers(create_subdirectory(directory))
    large, _ = measure_season(directory, season, 100_000)
    print_step_times({"1,000": small, "10,000": medium, "100,000": large})
    yield build_growth_row("subjects, to 100,000", medium, large)
    yield build_single_call_row("100,000 / at 1,000", small, large)
    for name in ("roster", "import"):
        for peer, target in (("Optuna journal", 15), ("eventsourcing", 7)):
            rate = peer_times[peer] / (sum_both_waves(large, name) / 100_000)
            yield Ratio(f"{name}, 100,000: rate / {peer}'s", rate, AT_LEAST, target)
    yield Ratio("backup, 100,000: time / a verification's", large["backup"] / large["verify"], AT_MOST, 0.33)


def build_single_call_row(sizes, small_times, large_times):
    ratio = max(large_times[name] / small_times[name] for name in features.CONSTANT_TIME_STEPS)
    return Ratio(f"single-subject calls: time at {sizes} (worst)", ratio, AT_MOST, 2)


def measure_clinical_growth(directory, interface):
    small, large = (measure_season(directory, clinical_trial.SEASON, size, interface)[0] for size in CLINICAL_SIZES)
    print_step_times(
        {f"{interface}, {size:,}": times for size, times in zip(CLINICAL_SIZES, (small, large), strict=True)}
    )
    return build_growth_row(f"subjects of a clinical trial, by {interface}", small, large)


def run_clinical_season(directory):
    """Due lists, adverse events, times to event, blinding and interim analyses, through the SDK."""
    yield measure_clinical_growth(directory, "SDK")
    ratio = run_isolated(due_lists.measure_page_growth, create_subdirectory(directory))
    yield Ratio("one page of a due list: time at 100,000 subjects / at 1,000", ratio, AT_MOST, 2)


def run_growth(directory):
    """Ten times the arms, outcomes, members or sites, and the cost of site files."""
    for name, (small, large) in run_isolated(growth.measure_step_times, create_subdirectory(directory)).items():
        yield build_growth_row(name, small, large)
    rate = run_isolated(studies.measure_wide_import, create_subdirectory(directory))
    yield Ratio("import of 20 outcomes: rate for each value / one outcome's", rate, AT_LEAST, 1)
    ratio = sharing.measure_merge_growth(create_subdirectory(directory))
    yield Ratio("merging 20 new subjects: time from a site of 10,000 / of 100", ratio, AT_MOST, 1.5)
    ratio = sharing.measure_site_issue_cost(create_subdirectory(directory))
    yield Ratio("issuing a site's first file, 20,000 subjects: time / a backup's", ratio, AT_MOST, 1)


def run_analysis(directory):
    """`tsna analyze` and re-randomization beside R, if it is installed."""
    if rate := run_isolated(randomization.compare_with_estimatr, create_subdirectory(directory)):
        yield Ratio("10,000 re-randomizations of 10,000 subjects: rate / a loop over lm_robust", rate, AT_LEAST, 100)
    for command, (seconds, ratio) in analyze_command.compare_with_script(create_subdirectory(directory)).items():
        name = f"`{command}`, 10,198 pupils in 193 classes"
        yield Ratio(f"{name}: time / its R script's", ratio, AT_MOST, 0.5)
        yield Figure(f"`{command}`, 10,198 subjects", format_duration(seconds), f"{ratio:.2f} × its R script's time")


def run_simulators(directory):
    """The simulator and the planner, beside numpy, a Python loop and rpact."""
    times = run_isolated(simulators.measure_trial_times)
    over_numpy, over_loop = times["numpy"] / times["plain"], times["Python"] / times["plain"]
    yield Ratio("simulator: rate / vectorized numpy's", over_numpy, AT_LEAST, 8)
    yield Ratio("simulator: rate / a Python loop's", over_loop, AT_LEAST, 400)
    comparison = f"{over_numpy:.0f} × the rate of vectorized numpy"
    yield Figure("Simulating one trial of 1,000 subjects", format_duration(times["plain"]), comparison)
    for name in ("early stopping", "baseline", "baseline and early stopping"):
        loop = times["Python, baseline" if "baseline" in name else "Python"]
        yield Ratio(f"simulator, {name}: rate / a Python loop's", loop / times[name], AT_LEAST, 25)
    for budget, cost in run_isolated(simulators.measure_baseline_costs).items():
        yield Ratio(f"simulator, a baseline at a budget of {budget:,}: time / a plain trial's", cost, AT_MOST, 5)
    yield Ratio(
        "`tsna plan`: the slowest in the docs / the plainest", simulators.measure_documented_plans(), AT_MOST, 3
    )
    if rates := run_isolated(studies.compare_with_rpact):
        yield Ratio("simulator, four arms in four waves: rate / rpact's", rates[0], AT_LEAST, 50)
        yield Ratio("simulator, two arms that stop early, on one core: rate / rpact's", rates[1], AT_LEAST, 20)


def run_balance(directory):
    """The cost of minimization and rerandomization."""
    for size, cost in run_isolated(balance.measure_minimization_cost, create_subdirectory(directory)).items():
        yield Ratio(f"allocate at {size:,} subjects: time under minimization / under blocks", cost, AT_MOST, 1.3)
    for size, cost in run_isolated(balance.measure_rerandomization_cost, create_subdirectory(directory)).items():
        yield Ratio(f"roster of {size:,} with 8 baselines: time rerandomized / drawn once", cost, AT_MOST, 1.5)


def run_scripts(directory):
    """Consumers, and a sync with a survey server."""
    for name, job, target in (
        ("a consumer's step: time / a record's", scripts.measure_consumer_step, 1),
        ("another process's commit to a consumer: longest wait in milliseconds", scripts.measure_longest_delay, 100),
        ("sync, 20,000 submissions: time / downloading and importing them", scripts.measure_sync_cost, 1.3),
    ):
        yield Ratio(name, run_isolated(job, create_subdirectory(directory)), AT_MOST, target)


def run_interfaces(directory):
    """The plain and the clinical trial through the commands and the console."""
    interfaces = ("command", "console")
    print_step_times({name: measure_season(directory, features.FIELD_SEASON, 10_000, name)[0] for name in interfaces})
    for interface in interfaces:
        yield measure_clinical_growth(directory, interface)


def list_memory_rows(times, peaks):
    for name in ("roster", "import"):
        peak = max(peaks[name], peaks[f"{name}, pilot"])
        yield Ratio(f"{name} of a million rows: peak MB", peak, AT_MOST, MAX_PEAK_MEGABYTES)
        yield Figure(f"A million-row {name}", format_duration(sum_both_waves(times, name)), f"{peak:,.0f} MB at peak")


def run_memory(directory):
    """The peak memory of a roster and an import of a million rows."""
    yield from list_memory_rows(*measure_season(directory, features.FIELD_SEASON, MILLION, last_step="import"))


def run_million(directory):
    """Every step with a million subjects, which takes about ten minutes."""
    (small, small_peaks), (large, peaks) = (
        measure_season(directory, features.FIELD_SEASON, size) for size in (100_000, MILLION)
    )
    print_step_times({"100,000": small, "1,000,000": large})
    yield build_growth_row("subjects, to 1,000,000", small, large)
    yield build_single_call_row("1,000,000 / at 100,000", small, large)
    for name in ("roster", "import"):
        ratio = sum_both_waves(large, name) / sum_both_waves(small, name)
        yield Ratio(f"{name}: time at 1,000,000 / at 100,000", ratio, AT_MOST, MAX_GROWTH)
    yield from list_memory_rows(large, peaks)
    yield Ratio("verify: peak memory at 1,000,000 / at 100,000", peaks["verify"] / small_peaks["verify"], AT_MOST, 1.3)
    ratio = run_isolated(features.verify_with_late_outcomes, create_subdirectory(directory))
    yield Ratio("verify, 20,000 with a baseline: time with 400 late outcomes / without", ratio, AT_MOST, 1.3)
    _, peak = run_isolated_with_peak(simulators.simulate_ten_million)
    yield Ratio("simulator: peak MB for ten million trials", peak, AT_MOST, 500)


DEFAULT_GROUPS = {
    "main": run_main_case,
    "startup": run_startup,
    "writes": run_single_writes,
    "server": run_server,
    "season": run_field_season,
    "clinical": run_clinical_season,
    "growth": run_growth,
    "analysis": run_analysis,
    "simulator": run_simulators,
    "balance": run_balance,
    "scripts": run_scripts,
}
OPTIONAL_GROUPS = {"interfaces": run_interfaces, "memory": run_memory, "million": run_million}
