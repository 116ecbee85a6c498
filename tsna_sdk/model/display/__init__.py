"""An analysis as tables, which the terminal, notebooks, the console and every document present."""
