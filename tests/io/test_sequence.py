import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from tests.samples import make_smooth_image, save_image
from textonlib.io import (
    ImageSequence,
    as_image_sequence,
)

GREY = make_smooth_image((23, 31))
COLOUR = np.dstack([make_smooth_image((23, 31), seed, 3) for seed in range(3)])


def test_as_image_sequence_applies_channel(tmp_path):
    path = save_image(COLOUR, tmp_path / "image.png")
    tables = pd.DataFrame({"file": [path]}), pd.Series([str(path)], [7]), np.array([[str(path)]])
    for sources in (
        [path],
        [COLOUR],
        COLOUR[None],
        [Image.fromarray(COLOUR)],
        ImageSequence([path]),
        *tables,
    ):
        assert_array_equal(list(as_image_sequence(sources, "blue")), [COLOUR[..., 2]])
    assert_array_equal(as_image_sequence([path], "all").load_into_memory()[0], COLOUR)
    assert as_image_sequence([GREY], "all")[0].shape == (23, 31, 1)


@pytest.mark.parametrize("image", [GREY, COLOUR, "a.png", Image.fromarray(GREY)])
def test_as_image_sequence_rejects_single_image(image):
    with pytest.raises(ValueError, match="in a list"):
        as_image_sequence(image)


def test_transforms_survive_pickling_and_indexing():
    images = ImageSequence([np.ones((4, 4))] * 5).with_masks([np.tri(4, k=k) for k in range(-2, 3)])
    images = pickle.loads(pickle.dumps(images.with_transform(np.multiply)))[1:][[3, 0]]
    assert [image.sum() for image in images] == [4 * 15, 1 * 6]
    assert images.names == ["image 4", "image 1"]
