"""Designs, events, results and errors, and the validation of ids and numbers."""
