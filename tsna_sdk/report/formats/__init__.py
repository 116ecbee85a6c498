"""Renders tables of results for a manuscript: as LaTeX, Word and Markdown."""
