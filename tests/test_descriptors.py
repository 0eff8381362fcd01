import re

import pytest

from tests.samples import make_smooth_image
from textonlib._utils.paths import ROOT
from textonlib.descriptors import DESCRIPTORS, STATELESS_NAMES, STATISTICAL_FEATURES

HISTOGRAM_NAMES = [name for name in STATELESS_NAMES if DESCRIPTORS[name].is_histogram]


@pytest.mark.parametrize("name", STATELESS_NAMES)
def test_descriptor_has_one_unique_name_per_feature(name):
    spec = DESCRIPTORS[name]
    features = spec.function(make_smooth_image((spec.min_size, spec.min_size)))
    assert features.shape == (len(set(spec.get_feature_names())),)


@pytest.mark.parametrize("name", STATELESS_NAMES)
def test_descriptor_rejects_image_below_min_size(name):
    size = DESCRIPTORS[name].min_size
    with pytest.raises(ValueError, match=f"at least {size}×{size}"):
        DESCRIPTORS[name].function(make_smooth_image((size, size))[1:])


@pytest.mark.parametrize("name", HISTOGRAM_NAMES)
def test_histogram_is_non_negative_with_constant_sum(name):
    first = DESCRIPTORS[name].function(make_smooth_image((60, 70), 60))
    second = DESCRIPTORS[name].function(make_smooth_image((70, 70), 70))
    assert first.min() >= 0
    assert first.sum() == pytest.approx(second.sum())


def test_documentation_table_matches_registry():
    page = (ROOT / "docs" / "transformers.md").read_text("utf-8")
    rows = re.findall(r"^. (`.*`) \|.*\| (.*) \| (\d+) \| (.*) .$", page, re.M)
    documented_names = set()
    for names, feature_counts, min_size, classifier in rows:
        for name in re.findall(r"\w+", names):
            spec = DESCRIPTORS[name]
            assert spec.min_size == int(min_size)
            assert spec.is_histogram == (classifier == "chi-square")
            if name not in STATISTICAL_FEATURES:
                assert str(len(spec.get_feature_names())) in feature_counts.split(", ")
            documented_names.add(name)
    assert documented_names == set(DESCRIPTORS)
