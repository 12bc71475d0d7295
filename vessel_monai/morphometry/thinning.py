"""Guo and Hall's thinning (1989), at a cost that follows the vessels' area.

scikit-image's `thin` gives the same, but passes over the whole image each time. Its quicker
`skeletonize` erodes a line at 45 degrees from its end.
"""

import numpy as np

# (row, column) of each neighbour, anticlockwise from the right. Its index here is its bit.
NEIGHBOUR_OFFSETS = np.array([(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)])


def _build_removal_table(side: int) -> np.ndarray:
    """For each of the 256 neighbourhoods, in the pass that erodes from the neighbour `side`."""
    is_set = (
        np.roll(np.unpackbits(np.arange(256, dtype=np.uint8)[None], 0, bitorder="little"), -side, 0)
        > 0
    )
    edges, corners, next_edges = is_set[::2], is_set[1::2], np.roll(is_set, -2, axis=0)[::2]
    is_simple = (~edges & (corners | next_edges)).sum(axis=0) == 1
    pairs = np.minimum((edges | corners).sum(axis=0), (corners | next_edges).sum(axis=0))
    is_exposed = ~(is_set[0] & (is_set[1] | is_set[2] | ~is_set[7]))
    return np.asarray(is_simple & (pairs >= 2) & (pairs <= 3) & is_exposed)


REMOVAL_TABLES = _build_removal_table(0), _build_removal_table(4)


def thin_mask(mask: np.ndarray) -> np.ndarray:
    """`mask` is uint8 of 0 and 1 with a border of zeros. Returns the skeleton's flat indices."""
    flat, offsets = mask.ravel(), NEIGHBOUR_OFFSETS @ (mask.shape[1], 1)
    pixels = np.flatnonzero(flat.view(bool))
    neighbourhoods = np.zeros(mask.size, np.uint8)
    neighbourhoods[pixels] = sum(flat[pixels + offset] << bit for bit, offset in enumerate(offsets))
    previous_count = 0
    while previous_count != len(pixels):
        previous_count = len(pixels)
        for removable in REMOVAL_TABLES:
            is_removed = removable[neighbourhoods[pixels]]
            removed, pixels = pixels[is_removed], pixels[~is_removed]
            for bit, offset in enumerate(offsets):
                neighbourhoods[removed - offset] &= 255 ^ (1 << bit)
    return pixels
