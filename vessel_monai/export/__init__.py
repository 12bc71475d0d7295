"""Cases to files. Exporters run no model."""
