"""Stage 5 of an import: builds the candidates to allocate and the readings to record, and checks them."""
