"""What the pixels of an image or a cine show, from the modality classifier's probabilities."""

from collections.abc import Sequence

import cv2
import numpy as np

from vessel_monai.imaging.field_of_view import find_outline
from vessel_monai.inference.modality import (
    INPUT_SIDE,
    classify_image,
    get_rejection_reason,
    make_thumbnail,
)
from vessel_monai.io.image import LoadedImage
from vessel_monai.io.reader import read_image

CLASSES_BY_MODALITY = {"fundus": ("fundus",), "coronary": ("coronary", "inverted_coronary")}
UNSUPPORTED_TYPES = {
    "montage": "a stereo pair or a montage of several views",
    "fluorescein": "a fluorescein angiogram",
}
GREY_CLASSES = ("coronary", "inverted_coronary", "fluorescein")
# Above this, a class is accepted without further evidence.
CONFIDENT_PROBABILITY = 0.9
UNSUPPORTED_PROBABILITY = 0.7
MIN_INVERTED_PROBABILITY = 0.3
# The network learns from grey images, two photographs to each angiogram. In use, a grey image
# without a round field is more often an angiogram, unless it is smaller than any angiogram's frame.
PRIOR_ODDS, MIN_ANGIOGRAM_SIDE = 4, 256
# The fraction of its bounding box that a round field fills, even if cut at the top and bottom.
MAX_ROUND_FILL = 0.93

type Probabilities = dict[str, float]


class ImageContent:
    """Of a cine, the mean over `images` picks a class, and the best frame gives its probability.

    Attributes:
        rejection_reason: why no frame could be classified, or None.
    """

    def __init__(self, images: Sequence[LoadedImage]) -> None:
        reasons = [get_rejection_reason(image.pixels) for image in images]
        self._images = [image for image, reason in zip(images, reasons, strict=True) if not reason]
        self._probabilities = [_classify_with_priors(image) for image in self._images]
        self.rejection_reason = None if self._images else reasons[0]

    @property
    def modality(self) -> str:
        """The likelier of `fundus` and `coronary`."""
        retina = _average(self._probabilities, "fundus", *UNSUPPORTED_TYPES)
        heart = _average(self._probabilities, *CLASSES_BY_MODALITY["coronary"])
        return "coronary" if heart > retina else "fundus"

    @property
    def unsupported_type(self) -> str | None:
        """The kind of retinal image that this is, if it is no single photograph."""
        for name, description in UNSUPPORTED_TYPES.items():
            if _average(self._probabilities, name) > UNSUPPORTED_PROBABILITY:
                return description
        return None

    def get_probability(self, modality: str | None) -> float:
        """Of `modality`, or for None of any image of vessels."""
        if modality not in CLASSES_BY_MODALITY:
            return max((1 - frame["other"] for frame in self._probabilities), default=0)
        names = CLASSES_BY_MODALITY[modality]
        return max((_average([frame], *names) for frame in self._probabilities), default=0)

    def has_bright_vessels(self, modality: str | None) -> bool:
        """Whether this is the negative of what a model of `modality` was trained on."""
        if modality == "fundus":
            return _average(self._probabilities, "fluorescein") > UNSUPPORTED_PROBABILITY
        if modality != "coronary" or not self._images:
            return False
        upright, inverted = (
            _average(self._probabilities, name) for name in CLASSES_BY_MODALITY["coronary"]
        )
        if max(upright, inverted) < CONFIDENT_PROBABILITY:
            negatives = [classify_image(image.invert().pixels) for image in self._images]
            upright = (upright + _average(negatives, "inverted_coronary")) / 2
            inverted = (inverted + _average(negatives, "coronary")) / 2
        return inverted > max(upright, MIN_INVERTED_PROBABILITY)


def _average(frames: Sequence[Probabilities], *names: str) -> float:
    """The mean over `frames` of the probability of any of `names`."""
    return sum(frame[name] for frame in frames for name in names) / max(len(frames), 1)


def _classify_with_priors(image: LoadedImage) -> Probabilities:
    """Where the network is unsure, average its mirrored views and use colour, shape and size."""
    probabilities = classify_image(image.pixels)
    if max(probabilities["fundus"], probabilities["coronary"]) > CONFIDENT_PROBABILITY:
        return probabilities
    thumbnail = make_thumbnail(image.pixels)
    views = [probabilities, *(classify_image(cv2.flip(thumbnail, axis)) for axis in (0, 1, -1))]
    probabilities = {name: _average(views, name) for name in probabilities}
    if (image.lost_colour or image.pixels.ndim == 3) and _is_red(image):
        total = sum(value for name, value in probabilities.items() if name not in GREY_CLASSES)
        return {name: (name not in GREY_CLASSES) * p / total for name, p in probabilities.items()}
    if _has_round_field(thumbnail):
        return probabilities
    fundus, coronary = probabilities["fundus"], probabilities["coronary"]
    is_small = min(image.shape) < MIN_ANGIOGRAM_SIDE
    weighted_coronary = coronary / PRIOR_ODDS if is_small else coronary * PRIOR_ODDS
    norm = (fundus + coronary) / (fundus + weighted_coronary)
    return probabilities | {"fundus": fundus * norm, "coronary": weighted_coronary * norm}


def _has_round_field(thumbnail: np.ndarray) -> bool:
    outline = find_outline(thumbnail)
    return bool(cv2.contourArea(outline) < MAX_ROUND_FILL * np.ptp(outline, axis=0).prod())


def _is_red(image: LoadedImage) -> bool:
    pixels = read_image(image, min_side=INPUT_SIDE).pixels
    red, green, blue = np.mean(pixels[::4, ::4], axis=(0, 1))
    return bool(red > 1.15 * min(green, blue) and red > 0.9 * green)
