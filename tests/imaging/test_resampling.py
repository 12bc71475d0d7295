import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vessel_monai.imaging.resampling import get_reduction_transform
from vessel_monai.io.image import downsample


@given(st.integers(20, 700), st.integers(20, 200), st.sampled_from([1, 2, 4, 8]))
def test_a_mask_made_in_bands_equals_the_thresholded_whole(rows, columns, factor):
    values = downsample(np.random.default_rng(0).random((rows, columns), np.float32), factor)
    whole = get_reduction_transform((rows, columns), factor)
    mask = whole.invert_to_mask(values, 0.5)
    assert mask.shape == (rows, columns)
    assert np.array_equal(mask, whole.invert(values) >= 0.5)
