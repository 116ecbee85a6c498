"""Statistics as pure functions of arrays. The last axis of an array indexes trials."""
