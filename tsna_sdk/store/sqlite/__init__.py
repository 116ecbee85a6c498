"""A trial in one SQLite file."""
