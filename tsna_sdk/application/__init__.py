"""Runs the pure trial against a store: one unit of work for each call, bulk work, subscriptions and summaries."""
