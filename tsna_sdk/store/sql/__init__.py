"""The tables and queries that SQLite and PostgreSQL share."""
