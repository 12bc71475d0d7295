"""Scores of masks against labels. Nothing here imports torch."""
