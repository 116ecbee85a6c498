"""Warns before a simulation that would take hours or gigabytes."""

import logging

from tsna_sdk.planning.scenario import Scenario

logger = logging.getLogger("tsna_sdk")
# Both are for a subject that is drawn in full, as measured on one core of an ordinary laptop.
SECONDS_PER_SUBJECT, BYTES_PER_SUBJECT = 50e-9, 120
WARNING_THRESHOLD_SECONDS, WARNING_THRESHOLD_BYTES = 1_800, 1e9


def warn_if_expensive(scenario: Scenario, replications: int, worker_count: int) -> None:
    """Log a warning if the run's estimated time or memory passes its threshold."""
    worker_count = min(worker_count, replications)
    speedup = worker_count * (3 if scenario.draws_sums else 1)
    seconds = SECONDS_PER_SUBJECT * scenario.trial_cost * replications / speedup
    memory_bytes = 0 if scenario.draws_sums else BYTES_PER_SUBJECT * scenario.design.budget * worker_count
    costs = []
    if seconds > WARNING_THRESHOLD_SECONDS:
        costs.append(f"{seconds / 3600:,.1f} hours")
    if memory_bytes > WARNING_THRESHOLD_BYTES:
        costs.append(f"{memory_bytes / 1e9:,.1f} GB of memory")
    if costs:
        logger.warning(
            "These %s trials will take roughly %s. To stop, press Ctrl-C, and ask for fewer replications or a "
            "smaller budget.",
            f"{replications:,}",
            " and ".join(costs),
        )
