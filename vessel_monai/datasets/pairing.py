"""Pairs a directory of images with a directory of labels, by file name."""

import re
from collections import defaultdict
from pathlib import Path

from vessel_monai.core.errors import VesselError
from vessel_monai.io.names import has_image_suffix, strip_image_suffix

# The start of a suffix such as `_mask`. A bare number is none: eye_1 is no label of eye.
NAME_SUFFIX = re.compile(r"[_\-. ](?![\d_\-. ]*$)(?=[^/]*$)")


def strip_channel_number(stem: str) -> str:
    """nnU-Net names the image of the label `case_002` `case_002_0000`."""
    return stem.removesuffix("_0000")


def pair_files(image_directory: Path, label_directory: Path) -> tuple[dict[Path, Path], list[Path]]:
    """Each image's label, and the files that are in no pair."""
    images, labels = _list_images(image_directory), _list_images(label_directory)
    by_name, by_case = defaultdict(list), defaultdict(list)
    for image in images:
        name = _get_name(image, image_directory)
        by_name[name].append(image)
        by_case[strip_channel_number(name)].append(image)
    pairs: dict[Path, Path] = {}
    for label in labels:
        name = _get_name(label, label_directory)
        prefixes = [name, *reversed([name[: m.start()] for m in NAME_SUFFIX.finditer(name)])]
        candidates = (
            [image for image in index.get(prefix, []) if image != label]
            for prefix in prefixes
            for index in (by_name, by_case)
        )
        match next(filter(None, candidates), []):
            case [image] if image in pairs:
                raise VesselError(f"{image} has two labels: {pairs[image]} and {label}")
            case [image]:
                pairs[image] = label
            case [first, second, *_]:
                raise VesselError(f"{label} matches both {first} and {second}")
    if not pairs:
        raise VesselError(
            f"no image in {image_directory} has a label of its name in {label_directory}"
        )
    return pairs, sorted({*images, *labels} - {*pairs, *pairs.values()})


def _list_images(directory: Path) -> list[Path]:
    if not directory.is_dir():
        raise VesselError(
            f"there is no directory {directory}; name yours with --images and --labels"
        )
    return sorted(path for path in directory.rglob("*") if has_image_suffix(path.name))


def _get_name(path: Path, directory: Path) -> str:
    return strip_image_suffix(path.relative_to(directory).as_posix()).casefold()
