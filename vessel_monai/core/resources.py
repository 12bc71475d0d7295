"""Paths of the shipped bundles and manifests, in the installed package or in the checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE if (_PACKAGE / "bundles").is_dir() else _PACKAGE.parent

BUNDLES = _ROOT / "bundles"
MANIFESTS = _ROOT / "data_manifests"
# The internal state of an output or studies directory.
STATE_DIRECTORY = ".vessel-monai"
