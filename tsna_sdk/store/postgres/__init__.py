"""A trial in a schema of a PostgreSQL database."""
