import numpy as np
import pytest
from numpy.testing import assert_allclose

import textonlib as tl
from tests.samples import make_smooth_image
from tests.textons.cases import make_irregular_mask
from textonlib import reference
from textonlib._utils.arrays import find_valid_windows


@pytest.mark.parametrize("shape", [(90, 121), (70, 280)])
def test_binary_fractal_matches_reference(shape):
    image = make_smooth_image(shape)
    results = zip(tl.binary_fractal(image, codes=True), tl.binary_fractal(image), strict=True)
    for (codes, histogram), expected in zip(results, reference.fractal_codes(image), strict=True):
        assert np.mean(codes != expected) < 0.002  # float32 may swap the two middle values.
        assert_allclose(histogram, reference.histograms(codes, [1024] * 2))


def test_binary_fractal_medians_exclude_masked_pixels():
    image = make_smooth_image((90, 130))
    valid_mask = make_irregular_mask((90, 130))
    image[:, :50] //= 2  # Changes the medians of the whole image.
    valid_windows = find_valid_windows(valid_mask, 59)
    responses = reference.filter_responses(image) * (image.std() / image[valid_mask].std())
    fits = np.array(
        [reference.power_law(np.maximum(response, 0))[:, valid_windows] for response in responses]
    )
    bits = fits >= np.median(fits, axis=2, keepdims=True)
    for part, codes in enumerate(tl.binary_fractal(image, mask=valid_mask, codes=True)):
        assert np.mean(codes[:, valid_windows] != reference.codes_of_38_bits(bits[:, part])) < 0.01


@pytest.mark.parametrize(
    ("max_radius", "measure"),
    [(2, "magnitude"), (np.int8(7), "positive_part"), (5, "offset"), (5, np.square)],
)
def test_binary_fractal_parameters_match_reference(max_radius, measure):
    image = make_smooth_image((80, 101))
    actual = tl.binary_fractal(image, max_radius=max_radius, measure=measure, codes=True)
    expected = reference.fractal_codes(image, max_radius=int(max_radius), measure=measure)
    # The offset dominates the sums, so float32 resolves fewer values near the median.
    assert np.mean(np.not_equal(actual, expected)) < (0.02 if measure == "offset" else 0.004)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_radius": 1}, "max_radius must be an integer from 2 to 32; got 1"),
        ({"max_radius": 2.5}, "max_radius must be an integer"),
        ({"max_radius": 11}, "at least 71×71"),
        ({"measure": "positive part"}, "did you mean 'positive_part'"),
        ({"measure": None}, "unknown measure None"),
        ({"measure": np.negative}, "measure must return non-negative values; got -"),
        ({"measure": np.ravel}, "measure must return the shape of its input"),
        ({"measure": lambda response: response * np.nan}, "measure must return finite"),
        ({"measure": lambda response: response - response.min()}, "measure must be elementwise"),
    ],
)
def test_binary_fractal_rejects_invalid_parameter(options, message):
    with pytest.raises(ValueError, match=message):
        tl.binary_fractal(make_smooth_image((70, 70)), **options)
