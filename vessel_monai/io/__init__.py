"""Files to (row, column) arrays and back. Nothing here imports torch."""
