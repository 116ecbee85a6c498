"""One trial, without I/O: `decide` turns a command into events, and the registry validates and applies each."""
