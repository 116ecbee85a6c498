"""Writes a trial as files and data frames."""
