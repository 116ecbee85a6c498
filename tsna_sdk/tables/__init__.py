"""Imports rosters and survey exports, and writes allocation lists, data and the log."""

# An import is a pipeline: readers, layout, mapping, parsing, commands. Each stage imports only the earlier ones.

lazy from tsna_sdk.tables.baselines import import_baselines
lazy from tsna_sdk.tables.inspection import Preview, count_subjects, preview, read_strata
lazy from tsna_sdk.tables.options import ImportOptions
lazy from tsna_sdk.tables.outcomes import import_outcomes
lazy from tsna_sdk.tables.output.allocation_lists import write_packing_list
lazy from tsna_sdk.tables.output.exports import export
lazy from tsna_sdk.tables.output.follow_up import export_adverse_events, export_due_outcomes
lazy from tsna_sdk.tables.output.frames import to_frame
lazy from tsna_sdk.tables.past import PastArm, PastTrial, read_past_trial
lazy from tsna_sdk.tables.readers import ENDINGS
lazy from tsna_sdk.tables.roster import RosterResult, import_roster
lazy from tsna_sdk.tables.study import analyze_table

__all__ = [
    "ENDINGS",
    "ImportOptions",
    "PastArm",
    "PastTrial",
    "Preview",
    "RosterResult",
    "analyze_table",
    "count_subjects",
    "export",
    "export_adverse_events",
    "export_due_outcomes",
    "import_baselines",
    "import_outcomes",
    "import_roster",
    "preview",
    "read_past_trial",
    "read_strata",
    "to_frame",
    "write_packing_list",
]
