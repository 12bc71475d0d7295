"""The label reader: decodes masks, class maps and probability maps, however they were saved."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from PIL import ImageOps

from vessel_monai.core.errors import UnsuitableError, VesselError
from vessel_monai.imaging.intensity import to_unit_range
from vessel_monai.io.image import LoadedImage, Source
from vessel_monai.io.raster import RasterFile
from vessel_monai.io.reader import open_image, read_image

type Target = Literal["vessels", "arteries", "disc"]
type LabelEncoding = Literal["binary", "classes", "soft", "probability", "photograph"]
# A grey level or palette index, or a colour as "#rrggbb".
type ClassValue = int | str

MAX_CLASS_COUNT = 64
# Integers up to this are class ids, too dark to be the grey levels of a visible edge.
MAX_CLASS_ID = 32
# A photograph has more of its pixels between 20% and 80% of its range.
MAX_MIDTONE_FRACTION = 0.15
NEIGHBOURHOOD = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Label:
    """A decoded label file. Arrays are (rows, columns).

    Attributes:
        encoding: `binary` has one value besides the background and `classes` has several. `soft`
            is either, with anti-aliased edges or JPEG noise. `probability` is a grey probability
            map, and `photograph` is no label at all.
        pixels: grey, or RGB if the file has colour. Transparent pixels are 0.
        foreground: true on every class. A probability map is thresholded at 0.5.
        palette_indices: those of a palette image.
    """

    encoding: LabelEncoding
    pixels: np.ndarray
    foreground: np.ndarray
    palette_indices: np.ndarray | None = None

    @property
    def probability(self) -> np.ndarray | None:
        """float32 of 0 to 1, if the file has continuous grey levels."""
        if self.encoding in ("binary", "classes") or self.pixels.ndim == 3:
            return None
        return _scale_probability(self.pixels)

    @cached_property
    def is_inverted(self) -> bool:
        """Whether the background is bright: one foreground value covers over half the image."""
        half = self.foreground.size / 2
        if np.count_nonzero(self.foreground) <= half:
            return False
        if self.encoding != "classes":
            return True
        codes = _pack_colours(self.pixels[self.foreground])
        return bool(np.unique(codes, return_counts=True)[1].max() > half)

    @cached_property
    def class_values(self) -> tuple[ClassValue, ...]:
        """The foreground's grey levels or colours, in ascending order.

        A soft label's colours are rounded to the corners of the RGB cube, without the rare ones
        that blending makes. A soft grey label has its highest level only.
        """
        values = self.pixels[self.foreground]
        is_exact = self.encoding in ("binary", "classes")
        if values.ndim == 1:
            levels = np.unique(values)
            return tuple(map(int, levels if is_exact else levels[-1:]))
        if is_exact:
            codes = np.unique(_pack_colours(values))
        else:
            corners = _find_dominant_channels(values) * np.uint8(255)
            codes, counts = np.unique(_pack_colours(corners), return_counts=True)
            codes = codes[counts > 0.05 * len(values)]
        return tuple(f"#{code:06x}" for code in codes)

    def require_mask(self, allow_majority: bool = False) -> Label:
        """Raise for a photograph and, unless `allow_majority`, for an inverted label."""
        if self.encoding == "photograph":
            raise UnsuitableError("not a mask: it has the continuous tones of a photograph")
        if self.is_inverted and not allow_majority:
            raise VesselError(
                f"the label is inverted: {self.foreground.mean():.0%} of it is foreground, "
                "expected white vessels on black"
            )
        return self

    def map_classes(self, values: Sequence[ClassValue]) -> np.ndarray:
        """uint8 of 0 for the background and `i + 1` where the label has `values[i]`.

        A pixel of a soft label gets the nearest of `values`. In other labels, a foreground value
        that is not listed is an error.
        """
        pixels, region = self.pixels, self.foreground
        has_colours = any(isinstance(value, str) for value in values)
        if self.palette_indices is not None and not has_colours and pixels.ndim == 3:
            pixels, region = self.palette_indices, self.palette_indices > 0
        listed = np.array([_parse_colour(value) for value in values], np.float32)
        class_map = np.zeros(region.shape, np.uint8)
        is_exact = self.encoding in ("binary", "classes")
        if not is_exact and pixels.ndim == 2 and np.isin(pixels, [0, *listed[:, 0]]).all():
            is_exact, region = True, pixels > 0
        if is_exact and (listed == pixels[divmod(region.argmin(), region.shape[1])]).all(1).any():
            region = np.ones_like(region)  # What passed for the background is a class.
        if not is_exact:
            found = np.atleast_3d(pixels)[region].astype(np.float32)
            if pixels.ndim == 3:  # An edge is darker than its class, but has the same hue.
                found /= found.max(axis=1, keepdims=True)
                listed /= np.maximum(listed.max(axis=1, keepdims=True), 1)
            distances = [np.square(found - colour).sum(axis=1) for colour in listed]
            class_map[region] = np.argmin(distances, axis=0) + 1
            return class_map
        found = pixels[region]
        _, first, inverse = np.unique(_pack_colours(found), return_index=True, return_inverse=True)
        lookup = np.zeros(len(first), np.uint8)
        for index, value in enumerate(found[first]):
            matches = np.flatnonzero((listed == value).all(axis=1))
            if not matches.size:
                shown = f"#{bytes(value).hex()}" if value.ndim else f"{value:g}"
                raise VesselError(
                    f"the label has the value {shown}, expected only {', '.join(map(str, values))}"
                )
            lookup[index] = matches[0] + 1
        class_map[region] = lookup[inverse]
        return class_map

    def split_artery_vein(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The red, blue and green pixels: arteries, veins and crossings. White is in none."""
        red, green, blue = masks = np.zeros((3, *self.foreground.shape), bool)
        if self.pixels.ndim == 3:
            dominant = _find_dominant_channels(self.pixels[self.foreground]).T
            for mask, channel in zip(masks, dominant & (dominant.sum(axis=0) == 1), strict=True):
                mask[self.foreground] = channel
        return red, blue, green


def decode_label(source: Source) -> Label:
    """Decode any image as a label. `Label.require_mask` refuses those that are none."""
    pixels, palette_indices, is_lossy = _read_layers(source)
    brightness = pixels
    if pixels.ndim == 3:
        red, green, blue = cv2.split(pixels)
        if np.array_equal(red, green) and np.array_equal(red, blue):
            pixels = brightness = red
        else:
            if pixels.dtype != np.uint8:
                pixels = np.rint(to_unit_range(pixels) * 255).astype(np.uint8)
                red, green, blue = cv2.split(pixels)
            brightness = cv2.max(cv2.max(red, green), blue)
    levels, counts = _count_levels(brightness)
    if palette_indices is not None and pixels.ndim == 2 and len(levels) == 1:
        pixels = brightness = palette_indices if np.ptp(palette_indices) else pixels
        levels, counts = _count_levels(brightness)

    encoding: LabelEncoding
    if not _has_discrete_levels(brightness, levels):
        encoding, foreground = _decode_continuous(pixels, brightness, levels, counts, is_lossy)
    elif pixels.ndim == 3:
        encoding, foreground = _decode_colours(pixels, brightness, levels)
    else:
        encoding = "classes" if len(levels) > 2 else "binary"
        foreground = brightness > levels[0] if len(levels) > 1 else brightness >= 0.5
    return Label(encoding, pixels, foreground, palette_indices)


def read_label(source: Source, target: Target = "vessels") -> np.ndarray:
    """True on every class of a label; for `arteries`, where an artery/vein label is red."""
    label = decode_label(source)
    return label.split_artery_vein()[0] if target == "arteries" else label.foreground


def read_artery_vein(source: Source) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arteries, veins and crossings of a label in red, blue and green."""
    return decode_label(source).split_artery_vein()


def _read_layers(source: Source) -> tuple[np.ndarray, np.ndarray | None, bool]:
    """The pixels with their alpha applied, any palette indices, and whether the file is JPEG."""
    loaded = read_image(source) if isinstance(source, LoadedImage) else None
    origin = source.origin if isinstance(source, LoadedImage) else source
    alpha, palette_indices, is_lossy = None, None, False
    if isinstance(origin, np.ndarray) and origin.ndim == 3 and origin.shape[2] in (2, 4):
        alpha = origin[..., -1]
    elif isinstance(origin, str | os.PathLike):
        with open_image(Path(origin)) as file:
            if isinstance(file, RasterFile) and file.frames == 1:
                is_lossy = file.image.format == "JPEG"
                has_alpha, has_palette = file.image.has_transparency_data, file.image.mode == "P"
                if loaded is None or has_alpha or has_palette:
                    loaded = file.read(0)
                if has_alpha or has_palette:
                    image = ImageOps.exif_transpose(file.image)
                    palette_indices = np.asarray(image) if has_palette else None
                    alpha = np.asarray(image.convert("RGBA"))[..., 3] if has_alpha else None
    pixels = (loaded or read_image(source)).pixels
    if alpha is not None and alpha.shape == pixels.shape[:2] and alpha.min() < alpha.max():
        is_opaque = alpha > alpha.max() / 2
        visible = pixels * (is_opaque if pixels.ndim == 2 else is_opaque[..., None])
        pixels = visible if visible.any() else is_opaque * np.uint8(255)
    return pixels, palette_indices, is_lossy


def _count_levels(brightness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if brightness.dtype != np.uint8:
        return np.unique(brightness, return_counts=True)
    counts = cv2.calcHist([brightness], [0], None, [256], [0, 256]).ravel()
    return np.flatnonzero(counts).astype(np.uint8), counts[counts > 0]


def _has_discrete_levels(brightness: np.ndarray, levels: np.ndarray) -> bool:
    """Whether the intermediate levels form regions, unlike soft edges and noise."""
    if len(levels) <= 2:
        return True
    if len(levels) > MAX_CLASS_COUNT + 1 or (levels % 1).any():
        return False
    has_ids = levels[-1] <= MAX_CLASS_ID
    if has_ids and len(levels) <= 5:
        return True
    rows, columns = np.nonzero((brightness > levels[0]) & (brightness < levels[-1]))
    step = len(rows) // 100_000 + 1
    rows, columns = rows[::step], columns[::step]
    padded = np.pad(brightness, 1, mode="edge")
    neighbours = np.array([padded[rows + y, columns + x] for y in range(3) for x in range(3)])
    centres = neighbours[4]
    in_region = (neighbours.min(axis=0) == centres) | (neighbours.max(axis=0) == centres)
    if not has_ids:
        in_region &= (neighbours == centres).sum(axis=0) >= 3
    fractions = [in_region[centres == level].mean() for level in np.unique(centres)]
    return bool(np.median(fractions) > 0.5)


def _decode_colours(
    pixels: np.ndarray, brightness: np.ndarray, levels: np.ndarray
) -> tuple[LabelEncoding, np.ndarray]:
    """The background is black or, in a label without black, the most frequent colour."""
    if levels[0] <= MAX_CLASS_ID and len(levels) > 1:
        foreground = brightness > levels[0]
    else:
        codes = _pack_colours(pixels.reshape(-1, 3)).reshape(brightness.shape)
        colours, counts = np.unique(codes, return_counts=True)
        foreground = codes != colours[counts.argmax()] if len(colours) > 1 else codes > 0
    colour_count = len(np.unique(_pack_colours(pixels[foreground])))
    if colour_count > MAX_CLASS_COUNT:
        return "soft", foreground
    return "classes" if colour_count > 1 else "binary", foreground


def _decode_continuous(
    pixels: np.ndarray,
    brightness: np.ndarray,
    levels: np.ndarray,
    counts: np.ndarray,
    is_lossy: bool,
) -> tuple[LabelEncoding, np.ndarray]:
    lowest, highest = float(levels[0]), float(levels[-1])
    relative = (levels - lowest) / (highest - lowest)
    foreground = brightness > highest / 2
    if counts[(relative > 0.2) & (relative < 0.8)].sum() > MAX_MIDTONE_FRACTION * brightness.size:
        return "photograph", foreground
    if is_lossy or pixels.ndim == 3:
        # Classes may differ in brightness: cut at half of the darkest level that fills regions.
        gradient = cv2.morphologyEx(brightness, cv2.MORPH_GRADIENT, NEIGHBOURHOOD)
        is_bright = brightness > highest / 5
        flat_levels = brightness[is_bright & (gradient < highest / 10)]
        if len(flat_levels) > 0.05 * np.count_nonzero(is_bright):
            darkest = np.percentile(flat_levels, 10)
            if darkest < 0.7 * highest:
                foreground = brightness > darkest / 2
        return "soft", foreground
    is_saturated = counts[relative > 0.98].sum() > 0.25 * counts[relative > 0.5].sum()
    if is_saturated and lowest == 0 and highest > 1:
        # A probability map also has faint structures away from its foreground.
        near = cv2.dilate(foreground.view(np.uint8), NEIGHBOURHOOD, iterations=2).view(bool)
        faint_count = np.count_nonzero((brightness > highest / 4) & ~near)
        if faint_count < 0.01 * np.count_nonzero(foreground):
            return "soft", foreground
    return "probability", _scale_probability(brightness) >= 0.5


def _scale_probability(pixels: np.ndarray) -> np.ndarray:
    # `to_unit_range` alone would take a faint 16-bit map for a 12-bit image.
    is_16_bit = pixels.dtype == np.uint16 and pixels.max() > 255
    return pixels / np.float32(65535) if is_16_bit else to_unit_range(pixels)


def _find_dominant_channels(colours: np.ndarray) -> np.ndarray:
    """For (n, 3) colours, the channels above half of each colour's highest."""
    return np.asarray(colours > colours.max(axis=1, keepdims=True) // 2)


def _pack_colours(values: np.ndarray) -> np.ndarray:
    """(n, 3) colours as 0xrrggbb; (n,) grey levels unchanged."""
    if values.ndim == 1:
        return values
    red, green, blue = values.astype(np.uint32).T
    return np.asarray(red << 16 | green << 8 | blue)


def _parse_colour(value: ClassValue) -> tuple[int, ...]:
    return tuple(bytes.fromhex(value[1:])) if isinstance(value, str) else (value,) * 3
