"""Stage 4 of an import: parses cells into numbers, categories and missing codes."""
