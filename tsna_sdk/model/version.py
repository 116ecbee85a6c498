"""The versions of the release and of its analysis rules."""

__version__ = "0.3.0"
# Names the rules of the interim analyses and the result in the log. Raise it whenever a change alters either:
# `verify` recomputes only what has this version. tests/analysis/test_version.py holds its results.
ANALYSIS_RULES_VERSION = "4"
