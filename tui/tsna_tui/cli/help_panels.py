"""Arranges a command's help so that its common options come first."""

from collections.abc import Sequence
from typing import Any

_OTHER_PANEL = "More options"
# The options of each command's first panel, in order. The other commands have few enough to show them all there.
COMMON_OPTIONS = {
    "plan": ("--sd", "--rate", "--gap", "--power", "--confidence", "--budget"),
    "simulate": ("--budget", "--sd", "--rate", "--gap", "--figure"),
    "new": (
        "--budget",
        "--budget-from",
        "--treatment",
        "--control",
        "--outcome",
        "--binary",
        "--goal",
        "--baseline",
        "--strata",
        "--method",
        "--from",
    ),
    "allocate": ("--roster", "--out", "--id", "--stratum", "--baseline", "--count", "--extend-pilot", "--dry-run"),
    "import": ("--id", "--outcome", "--missing", "--dry-run", "--skip-problems", "--correct"),
    "amend-design": ("--reason", "--outcome", "--baseline", "--subgroup", "--from"),
    "analyze": ("--out", "--arm", "--control", "--outcome", "--baseline", "--stratum", "--cluster"),
    "describe": ("--title", "--investigator", "--question", "--from", "--out"),
    "link": ("--id", "--outcome", "--roster", "--name", "--remove"),
    "sync": ("--dry-run", "--push", "--watch"),
}


def arrange_options(command_name: str, parameters: Sequence[Any]) -> list[Any]:
    """Assign each option its panel. Return the arguments, the common options, the named panels, and then the rest."""
    if not (common_flags := COMMON_OPTIONS.get(command_name)):
        return list(parameters)
    arguments = [parameter for parameter in parameters if parameter.param_type_name == "argument"]
    options = {parameter.opts[0]: parameter for parameter in parameters if parameter not in arguments}
    common_options = [options.pop(flag) for flag in common_flags]
    for option in common_options:
        option.rich_help_panel = None
    for option in options.values():
        option.rich_help_panel = option.rich_help_panel or _OTHER_PANEL
    other_options = sorted(options.values(), key=lambda option: option.rich_help_panel == _OTHER_PANEL)
    return [*arguments, *common_options, *other_options]
