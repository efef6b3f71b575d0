"""The HTTP API, which the live page uses too. Names travel in queries and bodies, never in paths."""
