"""A blinded trial of a time to event, with due visits, adverse events and a planned interim analysis."""

from pathlib import Path

from tests.benchmarks.features import Season, Step, format_household_id, get_menu_steps
from tsna_sdk import Design, Experiment, Outcome

HORIZON_DAYS = 90
SUBJECTS_PER_ADVERSE_EVENT = 40
FIRST_SUBJECT = format_household_id(0)


def create_trial(directory, size):
    """Create the trial, and a sealed site's file in which every subject is allocated and some have had harms."""
    outcomes = [Outcome("days", horizon_days=HORIZON_DAYS), Outcome("pain", due_days=(0, 5))]
    design = Design(budget=size, method="balanced", outcome=outcomes, blinded=True, interim_looks=[0.5])
    with Experiment.create(Path(directory, "t.tsna"), design) as trial:
        trial.issue_site(Path(directory, "site.tsna"), "clinic", slots=size)
    with Experiment.open(Path(directory, "site.tsna")) as site:
        site.allocate_roster(map(format_household_id, range(size)))
        for number in range(0, size, SUBJECTS_PER_ADVERSE_EVENT):
            site.record_adverse_event(format_household_id(number), term=f"symptom {number % 37}")


def write_times(directory, rng):
    """Write every subject's time so far, which is censored for those who have had no event."""
    with Experiment.open(Path(directory, "t.tsna")) as trial:
        lines = ["id,days,event"]
        for subject in trial.subjects():
            time, follow_up = round(rng.expovariate(1 / 60)) + 1, rng.choice([20, HORIZON_DAYS, HORIZON_DAYS])
            lines.append(f"{subject.subject},{min(time, follow_up)},{int(time <= follow_up)}")
    Path(directory, "times.csv").write_text("\n".join(lines), encoding="utf-8")


STEPS = {
    "merge a sealed site": Step(
        "trial.merge('site.tsna')",
        "merge t.tsna site.tsna",
        (*get_menu_steps("merge"), "Type part", "site.tsna\n", "Cancel (esc)", "✓", "Merged"),
    ),
    "import times to event": Step(
        "tables.import_outcomes(trial, 'times.csv')",
        "import t.tsna times.csv",
        (*get_menu_steps("import"), "Type part", "times.csv\n", "Would import", "✓", "Imported"),
        prepare=write_times,
    ),
    "blinded status": Step(
        "trial.status()", "status t.tsna", ("7", "Verify the trial", "1", "Visits:"), is_repeated=True
    ),
    "due list": Step("trial.list_due_outcomes(limit=100)", "status t.tsna --due", ("d", "turn it"), is_repeated=True),
    "export the due list": Step(
        "tables.export_due_outcomes(trial, 'due.xlsx')",
        "status t.tsna --due --out due.xlsx",
        ("d", "turn it", "e", "Save as", "✓", "Wrote"),
    ),
    "record an adverse event": Step(
        f"trial.record_adverse_event('{FIRST_SUBJECT}', term=f'fall {{n}}', serious=True)",
        f"adverse-event t.tsna {FIRST_SUBJECT} fall{{n}} --serious",
        ("h", "symptom", "n", "Record an adverse event", f"{FIRST_SUBJECT}\nfall\n  ", "fall", "✓", "Recorded"),
        is_repeated=True,
    ),
    "list adverse events": Step("trial.list_adverse_events()", "adverse-event t.tsna", ("h", "symptom")),
    "interim analysis": Step(
        "trial.run_interim_analysis(), report.write_closed_report(trial, 'c.html'), "
        "report.write_open_report(trial, 'o.html')",
        "monitor t.tsna interim",
        ("!monitor", "Run the interim analysis", "✓", "Ran planned"),
    ),
    "blinded export": Step(
        "tables.export(trial, 't.csv')", "export t.tsna t.csv", (*get_menu_steps("export"), "Save as", "✓", "Wrote")
    ),
    "finish": Step("trial.finish(reason='x')", "finish t.tsna --reason x", ("Fx", "Reason", "\n", "▶ Finished")),
    "unblind": Step(
        "trial.reveal_all(reason='x')",
        "reveal t.tsna --all --reason x",
        ("!reveal_all", "This permanently shows", "x", "Reason", "✓", "unblinded, and that is logged"),
    ),
    "result": Step("trial.analyze()", "analyze t.tsna", ("7", "Verify the trial", "6", "95% CI")),
    "report": Step(
        "report.write_report(trial, 't.html')",
        "report t.tsna t.html",
        (*get_menu_steps("report"), "Save as", "✓", "Wrote"),
    ),
    "verify": Step("trial.verify()", "verify t.tsna", (*get_menu_steps("verify"), "Repair", "✓", "Verified")),
}
SEASON = Season(create_trial, STEPS)
