"""A MONAI Label app that serves the bundles. Most of it runs in MONAI Label's own environment."""
