"""Regenerates docs/explanation/paper.md: python -m tests.benchmarks.paper"""

from math import sqrt

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from tests.benchmarks.pages import DOCS, format_table, format_with_error, write_section
from tsna_sdk import Design
from tsna_sdk import planning as p

BUDGETS = (100, 300, 1_000, 3_000, 10_000)
METHODS = ("paper", "field")
PAIRS = {
    "normal, SDs 3 and 1": (p.Normal(0, 3), p.Normal(0, 1)),
    "Bernoulli at 0.5": (p.Bernoulli(0.5), p.Bernoulli(0.5)),
    "Poisson at 5": (p.Poisson(5), p.Poisson(5)),
    "negative binomial at 5, dispersions 1 and 10": (p.NegativeBinomial(5, 1), p.NegativeBinomial(5, 10)),
    "Bernoulli and normal with SD 1, at 0.5": (p.Bernoulli(0.5), p.Normal(0.5, 1)),
}


def measure_worst_regret(design, treatment, control, replications, **options):
    """Return the largest regret near the hardest gap, on either side of zero."""
    hardest = p.hardest_gap(treatment, control, design.budget) / 2
    regrets = [
        p.simulate(
            design,
            treatment.with_mean(control.mean + step * hardest),
            control.with_mean(control.mean - step * hardest),
            replications=replications,
            seed=design.budget,
            **options,
        ).regret
        for step in (-1.15, -1, -0.85, 0.85, 1, 1.15)
    ]
    return max(regrets)


def measure_minimax(replications=400_000):
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    rows = {name: [name] for name in PAIRS}
    for method, axes in zip(METHODS, figure.subplots(1, 2, sharey=True), strict=True):
        for name, pair in PAIRS.items():
            regrets = [
                measure_worst_regret(Design(budget=size, method=method), *pair, replications) for size in BUDGETS
            ]
            scales = np.sqrt(BUDGETS) / p.minimax_limit(*pair)
            ratios, errors = scales * regrets, scales * [regret.error for regret in regrets]
            axes.errorbar(BUDGETS, ratios, errors, label=name, marker="o", markersize=3)
            rows[name] += [format_with_error(ratios[index], errors[index]) for index in (2, 4)]
        axes.axhline(1, color="black", linewidth=0.8)
        printed = p.PRINTED_MINIMAX_CONSTANT / p.MINIMAX_CONSTANT
        axes.axhline(printed, color="black", linewidth=0.8, linestyle="--", label="the limit as printed")
        axes.set(xscale="log", xlabel="T", title=method)
    figure.axes[0].set_ylabel("worst-case regret / limit")
    figure.axes[1].legend(fontsize=7, frameon=False)
    figure.savefig(DOCS / "images/minimax.png", dpi=110)
    header = ["arms", *(f"`{method}`, T = {size:,}" for method in METHODS for size in (1_000, 10_000))]
    write_section("paper.md", "minimax", format_table(header, rows.values()))


def measure_average_regret(design, treatment, control, gap_prior, replications):
    """Regret integrated over the prior's gap by the midpoint rule; it vanishes beyond five standard errors."""
    width = 10 * (treatment.sd + control.sd) / sqrt(design.budget) / 60
    total = variance = 0.0
    for seed, gap in enumerate((np.arange(-30, 30) + 0.5) * width):
        regret = p.simulate(design, treatment.with_mean(gap), control, replications=replications, seed=seed).regret
        total += regret * gap_prior.pdf(gap) * width
        variance += (regret.error * gap_prior.pdf(gap) * width) ** 2
    return total, sqrt(variance)


def measure_bayes_regret(replications=100_000):
    arms = p.Normal(0, 3), p.Normal(0, 1)
    # Each prior on the two means, with the distribution of their difference.
    priors = {
        "normal(0, 1)": (stats.norm(), stats.norm(0, sqrt(2))),
        "uniform(-2, 2)": (stats.uniform(-2, 4), stats.triang(0.5, -4, 8)),
    }
    rows = []
    for name, (prior, gap_prior) in priors.items():
        limit = p.bayes_limit(*arms, prior)
        rows.append([name, f"{limit:.4f}"])
        for method in METHODS:
            for size in (1_000, 10_000):
                regret, error = measure_average_regret(
                    Design(budget=size, method=method), *arms, gap_prior, replications
                )
                rows[-1].append(format_with_error(size * regret / limit, size * error / limit))
    header = ["prior", "limit", *(f"`{method}`, T = {size:,}" for method in METHODS for size in (1_000, 10_000))]
    write_section("paper.md", "bayes", format_table(header, rows))


def tabulate_equation_two():
    arms = p.Normal(0, 2), p.Normal(0, 1)
    ideal, rows = p.ideal_ratio(*arms), []
    for fraction in (0.05, 0.1, 0.2, 0.25, 0.3, 0.35):
        chance = p.printed_second_stage_share(ideal, fraction)
        share = None if chance is None else fraction / 2 + (1 - fraction) * chance
        variance = share and f"{p.variance_at(share, *arms) / p.variance_at(0.5, *arms):.3f}"
        at_half = p.printed_second_stage_share(0.5, fraction)
        rows.append([fraction, f"{share:.3f}" if share else "0/0", variance or "-", at_half or "0/0"])
    write_section(
        "paper.md",
        "equation",
        format_table(["r", "final share (aim: 0.667)", "variance / 50:50's", "π̂ at ŵ = ½"], rows),
    )


if __name__ == "__main__":
    tabulate_equation_two()
    measure_bayes_regret()
    measure_minimax()
