"""The classes that a set's label files hold, as a manifest output."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from vessel_monai.core.errors import VesselError
from vessel_monai.core.outputs import UNLABELLED
from vessel_monai.datasets.manifest import ManifestOutput
from vessel_monai.io.labels import MAX_CLASS_COUNT, MAX_CLASS_ID, ClassValue, decode_label

OUTPUT_NAME = "classes"
BACKGROUND = "background"
# In `--classes`, the name of a value whose class is unknown.
UNLABELLED_NAME = "unlabelled"
ARTERY_VEIN_NAMES: dict[ClassValue, str] = {
    "#ff0000": "artery",
    "#0000ff": "vein",
    "#00ff00": "crossing",
    "#ffffff": "uncertain",
}


def find_class_values(paths: Iterable[Path]) -> list[ClassValue]:
    """The foreground values of all files, or none if the files are binary masks.

    Unusable files are left for `data check` to name.
    """
    by_file: set[tuple[ClassValue, ...]] = set()
    for path in paths:
        with suppress(VesselError):
            label = decode_label(path).require_mask()
            if label.probability is None:
                by_file.add(label.class_values)
    # Masks of 0/1, 0/255 and one colour may be mixed in a set, and whites may differ a little.
    values = {value for found in by_file for value in found}
    ids = [v for v in values if isinstance(v, int) and v <= MAX_CLASS_ID]
    colours = [value for value in values if isinstance(value, str)]
    is_white = all(isinstance(v, int) and 230 < v <= 255 for f in by_file if len(f) > 1 for v in f)
    if is_white and len(ids) < 2 and len(colours) < 2:
        return []
    if colours:  # A file whose only colour is white or grey decodes as a grey level.
        values = {"#" + f"{v:02x}" * 3 if isinstance(v, int) and v < 256 else v for v in values}
    if len(values) > MAX_CLASS_COUNT:
        raise VesselError(
            f"the labels have {len(values)} values, over the limit of {MAX_CLASS_COUNT} classes; "
            "--merge-classes reads them as one mask"
        )
    return sorted(values, key=lambda value: (isinstance(value, str), value))


def build_output(values: list[ClassValue], class_names: str | None) -> ManifestOutput:
    """`class_names` is `NAME,...` in the order of `values`, or `VALUE=NAME,...`."""
    names = _parse_names(class_names, values) if class_names else generate_class_names(values)
    groups: dict[str, list[ClassValue]] = {}
    for value, name in names.items():
        groups.setdefault(name, []).append(value)
    unlabelled = groups.pop(UNLABELLED_NAME, [])
    try:
        output = ManifestOutput(
            name=OUTPUT_NAME,
            labels=[BACKGROUND, *groups],
            activation="softmax",
            values=groups,
            unlabelled=unlabelled,
        )
        _ = output.spec
    except ValidationError as error:
        raise VesselError(f"--classes {class_names}: {error.errors()[0]['msg']}") from error
    return output


def generate_class_names(values: list[ClassValue]) -> dict[ClassValue, str]:
    if {"#ff0000", "#0000ff"} <= set(values) <= set(ARTERY_VEIN_NAMES):
        return {value: name for value, name in ARTERY_VEIN_NAMES.items() if value in values}
    names = {value: f"class_{str(value).lstrip('#')}" for value in values}
    *others, last = values
    # Beside two or more small class ids, 255 conventionally marks pixels to ignore.
    are_ids = all(isinstance(value, int) and value <= MAX_CLASS_ID for value in others)
    if last == UNLABELLED and are_ids and len(others) > 1:
        names[last] = UNLABELLED_NAME
    return names


def _parse_names(text: str, values: list[ClassValue]) -> dict[ClassValue, str]:
    items = [item.strip() for item in text.split(",") if item.strip()]
    found = ", ".join(map(str, values))
    if not any("=" in item for item in items):
        items = items[1:] if items and items[0].casefold() == BACKGROUND else items
        if len(items) != len(values):
            raise VesselError(
                f"--classes has {len(items)} names, but the labels have the values {found}"
            )
        return dict(zip(values, items, strict=True))
    names: dict[ClassValue, str] = {}
    for item in items:
        match = re.fullmatch(r"(\d+|#[0-9a-fA-F]{6})\s*=\s*(.+)", item)
        if not match:
            raise VesselError(f"--classes has {item!r}: expected NUMBER=NAME or #rrggbb=NAME")
        value = int(match[1]) if match[1].isdigit() else match[1].lower()
        if value in names:
            raise VesselError(f"--classes names the value {value} twice")
        if value not in (0, "#000000"):
            names[value] = match[2]
    if set(values) - set(names):
        raise VesselError(f"--classes must name each value that the labels have: {found}")
    return names
