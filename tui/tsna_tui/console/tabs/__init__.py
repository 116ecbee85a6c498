"""The tabs of an open trial."""
