"""Types, errors and resource paths that every layer uses."""
