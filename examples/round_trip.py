"""The tutorial in Python: allocate a roster in two waves, import the outcomes, and write the report."""

from pretend_survey import ROSTER, write_survey

from tsna_sdk import Design, Experiment
from tsna_sdk.report import write_report
from tsna_sdk.tables import import_outcomes, import_roster

design = Design(
    funds=2_760,
    cost={"voucher": 40, "none": 10},
    treatment="voucher",
    control="none",
    baseline="yield_2025",
    strata=["north", "south"],
)
with Experiment.create("round-trip.tsna", design) as trial:
    for wave in (1, 2):
        print(import_roster(trial, ROSTER, out=f"arms-{wave}.csv"))
        write_survey(f"arms-{wave}.csv", f"wave-{wave}.csv")
        intake = import_outcomes(trial, f"wave-{wave}.csv", missing=[-999])
        print(intake, *intake.problems, sep="\n")
    print(trial.status().recommendation)
    write_report(trial, "round-trip.html")
