"""Stage 2 of an import: finds the sheet, its header and the data rows to read."""
