"""What an image shows, according to a very small network on its thumbnail."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from vessel_monai.imaging.field_of_view import crop_to_field_of_view
from vessel_monai.imaging.intensity import flatten_background, to_grey, to_unit_range
from vessel_monai.io.image import downsample

# `inverted_coronary` and `fluorescein` have bright vessels; `montage` includes stereo pairs.
CLASSES = ("fundus", "coronary", "other", "inverted_coronary", "fluorescein", "montage")
NETWORK_PATH = Path(__file__).with_name("modality.onnx")
INPUT_SIDE = 160
MIN_SIDE = 64


def make_thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Grey of 0..1, with a shorter side of 1 to 2 times `INPUT_SIDE` where the image has that."""
    pixels = to_grey(pixels)
    while min(pixels.shape) >= 2 * INPUT_SIDE:
        pixels = downsample(pixels, 2)
    return to_unit_range(pixels)


def prepare_input(thumbnail: np.ndarray) -> np.ndarray:
    """The field of view as (brightness and local contrast, `INPUT_SIDE`, `INPUT_SIDE`)."""
    field, _ = crop_to_field_of_view(thumbnail, INPUT_SIDE, max_zoom=INPUT_SIDE)
    field = cv2.resize(field, (INPUT_SIDE, INPUT_SIDE), interpolation=cv2.INTER_NEAREST_EXACT)
    return np.stack([field / max(field.mean(), 1e-3) - 1, flatten_background(field, 8, 0.003)])


def get_rejection_reason(pixels: np.ndarray) -> str | None:
    """What rules an image out without the network, or None."""
    if min(pixels.shape[:2]) < MIN_SIDE:
        return f"it is less than {MIN_SIDE} pixels across"
    step = max(round((pixels.shape[0] * pixels.shape[1]) ** 0.5 / INPUT_SIDE), 1)
    sample = pixels[::step, ::step].astype(np.float32)
    darkest, brightest = sample.min(), sample.max()
    if darkest == brightest:
        return "it is blank"
    if ((sample == darkest) | (sample == brightest)).mean() > 0.97:
        return "it has two shades, like a label mask"
    return None


def classify_image(pixels: np.ndarray) -> dict[str, float]:
    """The probability of each of `CLASSES`."""
    (logits,) = _load_session().run(None, {"image": prepare_input(make_thumbnail(pixels))[None]})
    odds = np.exp(logits[0] - logits.max())
    return dict(zip(CLASSES, (odds / odds.sum()).tolist(), strict=True))


@cache
def _load_session() -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    providers = ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(NETWORK_PATH.read_bytes(), options, providers)
