"""Path validation, atomic file creation and temporary directories. It knows nothing of trials."""
