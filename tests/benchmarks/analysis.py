"""The analysis of the main case, beside estimatr's."""

import shutil
from statistics import median

from tests.benchmarks.measuring import measure_seconds, run_process
from tsna_sdk import Experiment, tables

# The same model as TSNA's. R's clock covers only the fits, on data that are already in memory.
R_SCRIPT = """
library(estimatr)
data <- read.csv(commandArgs(TRUE)[1])
data$weight <- ave(data$outcome, data$stratum, FUN = length) / ave(data$outcome, data$stratum, data$arm, FUN = length)
data$x <- scale(model.matrix(reformulate(paste0("baseline_baseline_", 0:8)), data)[, -1], scale = FALSE)
fit <- function(y) lm_robust(reformulate("arm * x", y), data, weights = weight, fixed_effects = ~stratum)
cat(system.time(for (y in c("outcome", paste0("score_", 1:9))) fit(y))[[3]])
"""


def analyze_study(trial_path):
    with Experiment.open(trial_path) as trial:
        return trial.analyze()


def compare_with_estimatr(directory):
    """Return the seconds to open and analyze the finished study.tsna, and the rate over estimatr's. None without R."""
    if not shutil.which("Rscript"):
        return None
    trial_path, table_path, script_path = (directory / f"study.{suffix}" for suffix in ("tsna", "csv", "R"))
    with Experiment.open(trial_path) as trial:
        tables.export(trial, table_path)
    script_path.write_text(R_SCRIPT, encoding="utf-8")
    seconds = median(measure_seconds(analyze_study, trial_path) for _ in range(3))
    return seconds, float(run_process("Rscript", script_path, table_path)[0]) / seconds
