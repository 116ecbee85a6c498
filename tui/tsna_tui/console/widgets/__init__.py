"""Small parts that screens, tabs and dialogs share."""
