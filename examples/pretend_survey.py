"""Simulates the field team: python pretend_survey.py ARMS.csv EXPORT.csv writes a KoboToolbox-style export."""

import csv
import random
import sys
from pathlib import Path

ROSTER = Path(__file__).parent / "data/plots.csv"


def read_rows(path):
    return csv.DictReader(Path(path).read_text(encoding="utf-8-sig").splitlines())


def write_survey(arms, export):
    baselines = {row["plot_id"]: float(row["yield_2025"]) for row in read_rows(ROSTER)}
    with Path(export).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=";")
        writer.writerow(["Plot ID", "Maize harvested (kg)", "_validation_status"])
        for row in read_rows(arms):
            plot, rng = row["plot_id"], random.Random(row["plot_id"])
            # Yields have an SD of 60 with the voucher and 130 without, and a correlation of 0.7 with last year's.
            mean, sd = (440, 60) if row["arm"] == "voucher" else (400, 130)
            harvest = max(mean + sd * rng.gauss(0.7 * (baselines[plot] - 406) / 76, 0.71), 0)
            writer.writerow([plot, -999 if rng.random() < 0.04 else f"{harvest:.1f}", "Approved"])
        writer.writerow([plot, 40_000, "Not Approved"])


if __name__ == "__main__":
    write_survey(*sys.argv[1:])
