"""The full screens: the start, an open trial and the demo."""
