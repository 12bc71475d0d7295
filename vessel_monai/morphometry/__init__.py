"""Masks to vessel graphs to numbers. Points are (x, y), and pixel centres are integers."""
