"""The terminal front ends: commands and the console."""
