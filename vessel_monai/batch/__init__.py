"""Runs over many files: planning, workers, the result store and the tables.

Only the worker processes import NumPy; the command itself starts without it.
"""
