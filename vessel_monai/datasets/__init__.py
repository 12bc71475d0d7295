"""Labelled data sets, as described by their manifests."""
