"""The modality of a set's images, to compare with the one that its manifest states."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

from vessel_monai.core.errors import VesselError
from vessel_monai.datasets.manifest import Modality
from vessel_monai.inference.bundle import find_bundles
from vessel_monai.io.reader import open_image
from vessel_monai.pipeline.routing import Segmenter

SAMPLED_IMAGE_COUNT = 12


def detect_modality(images: Sequence[Path]) -> Modality | None:
    """The modality that `segment` chooses without a warning for most of a sample of `images`."""
    segmenter = Segmenter(find_bundles(None), "cpu", 1)
    sampled = images[:: len(images) // SAMPLED_IMAGE_COUNT + 1]
    votes: Counter[str | None] = Counter()
    for path in sampled:
        with suppress(VesselError), open_image(path) as file:
            choice = segmenter.choose_for_file(file)
            if not any(warning.startswith("may not be") for warning in choice.warnings):
                votes[choice.bundle.modality] += 1
    majority = [modality for modality, count in votes.items() if count > len(sampled) / 2]
    return cast(Modality, majority[0]) if majority else None
