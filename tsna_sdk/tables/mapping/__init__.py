"""Stage 3 of an import: maps columns to ids, members, strata, outcomes and baselines."""
