"""A data-collection loop. Kill it at any point and run it again: it continues with the same arms."""

import random

from tsna_sdk import Design, EnrollmentClosed, Experiment


def measure(arm):
    """Simulate the measurement."""
    return random.gauss(430, 120) if arm == "voucher" else random.gauss(400, 60)


design = Design(budget=120, treatment="voucher", control="none", outcome="yield_kg")
with Experiment.create("collect.tsna", design, resume=True) as trial:
    for number in range(1, design.budget + 1):
        # An id that is already allocated gets its arm again, and uses no slot.
        try:
            allocation = trial.allocate(f"plot-{number}")
        except EnrollmentClosed:  # The trial stopped early, or someone finished it.
            break
        if trial.subject(allocation.subject).state == "pending":
            trial.record(allocation.subject, measure(allocation.arm))
    print(trial.status())
