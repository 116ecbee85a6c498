"""Work across files: merge, site files, backup, restore and verification."""
