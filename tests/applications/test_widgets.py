import datetime

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import textonlib as tl
from tests.datasets.miniatures import encode_image
from tests.samples import make_smooth_image
from textonlib.applications import widgets
from textonlib.applications.widgets import NeighbourExplorer, make_sieve_slider
from textonlib.datasets import Database
from textonlib.model_selection.fitting import select_classifier
from textonlib.rendering import plots


def make_dataset(shape=(24, 24), stem="x", image_count=8):
    images = [make_smooth_image(shape, seed, 0.5 + seed % 2) for seed in range(image_count)]
    names = [f"{stem}{seed}.png" for seed in range(image_count)]
    return Database(
        "mine", images=images, labels=[stem + "a", stem + "b"] * (image_count // 2), names=names
    )


def upload_file(panel, name, content):
    timestamp = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
    file = {"name": name, "type": "", "size": len(content), "last_modified": timestamp}
    panel.upload.value = [file | {"content": memoryview(content)}]


def is_showing_figure(panel):
    return panel.message.value == "" and panel.canvas.layout.display is None


@pytest.mark.parametrize("method", ["lbp", "cooccurrence"])
def test_explorer_nearest_neighbour_matches_classifier(method):
    dataset = make_dataset(image_count=30)
    explorer = NeighbourExplorer(dataset, [method], 1)
    step = tl.descriptor(method)
    queries = [make_smooth_image((24, 24), seed, 1) for seed in range(100, 110)]
    X = step.transform(dataset.images)
    expected = (
        select_classifier(X, method == "lbp")
        .fit(X, np.arange(30) // 2)
        .predict(step.transform(queries))
    )
    assert_array_equal([explorer.neighbours(image, method)[0] // 2 for image in queries], expected)


@pytest.mark.parametrize("method", ["lbp", "cooccurrence"])
def test_explorer_excludes_query_only_if_given_by_index(method):
    dataset = make_dataset(image_count=30)
    explorer = NeighbourExplorer(dataset, [method], 1)
    assert 3 not in explorer.neighbours(3, method)
    assert explorer.neighbours(dataset.images[3], method)[0] == 3


def test_explorer_crops_large_images(monkeypatch):
    monkeypatch.setattr(widgets, "CROP_SIZE", 16)
    dataset = make_dataset((40, 50))
    received_images = []

    def record_image(image):
        received_images.append(image)
        return [image.mean()]

    NeighbourExplorer(dataset, [record_image], 1).neighbours(0, "record_image")
    assert {image.shape for image in received_images} == {(16, 16)}
    assert_array_equal(received_images[0], dataset.images[0][12:28, 17:33])


def test_explorer_crop_follows_mask(monkeypatch):
    monkeypatch.setattr(widgets, "CROP_SIZE", 16)
    invalid_mask = np.ones((60, 60), bool)
    invalid_mask[:14, -14:] = False
    images = [np.ma.array(image, mask=invalid_mask) for image in make_dataset((60, 60)).images]
    explorer = NeighbourExplorer(Database("masked", images=images, labels=[0, 1] * 4), ["lbp"], 1)
    assert explorer.images[0].count() == 14 * 14
    assert is_showing_figure(explorer.widget())


def test_panel_recovers_from_error_and_closes_figures():
    def raise_key_error(image):
        raise KeyError("<b>")

    figure_numbers = plt.get_fignums()
    panel = NeighbourExplorer(make_dataset(), ["lbp", raise_key_error], 1).widget()
    panel.controls["method"].value = "raise_key_error"
    assert "KeyError" in panel.message.value
    assert "<b>" not in panel.message.value
    assert panel.canvas.layout.display == "none"
    panel.controls["method"].value = "lbp"
    assert is_showing_figure(panel)
    assert plt.get_fignums() == figure_numbers


@pytest.fixture(params=["explorer", "sieve"])
def panel(request):
    if request.param == "sieve":
        return make_sieve_slider(make_smooth_image((24, 24)), [1, 5, 30])
    return NeighbourExplorer(make_dataset(), ["lbp"], 1).widget()


def test_panel_shows_uploaded_image_after_invalid_upload_file(panel):
    initial_png = bytes(panel.canvas.value)
    upload_file(panel, "notes.png", b"not an image")
    assert "cannot read notes.png" in panel.message.value
    upload_file(panel, "new.png", encode_image(make_smooth_image((30, 30), 50)))
    assert is_showing_figure(panel)
    assert bytes(panel.canvas.value) != initial_png


def test_panel_opens_path_after_missing_file(panel, tmp_path):
    initial_png = bytes(panel.canvas.value)
    panel.path.value = str(tmp_path / "absent.png")
    assert "absent.png" in panel.message.value
    (tmp_path / "other.png").write_bytes(encode_image(make_smooth_image((30, 30), 51)))
    panel.path.value = str(tmp_path / "other.png")
    assert is_showing_figure(panel)
    assert bytes(panel.canvas.value) != initial_png


@pytest.mark.parametrize("shape", [(24, 24), (24, 60), (60, 24)])
def test_explorer_long_captions_fit_without_overlap(shape):
    dataset = make_dataset(shape, stem="Specimen_2024-03-01_north_side_" * 3)
    with plt.rc_context(plots.STYLE):
        figure = NeighbourExplorer(dataset, ["lbp"], 1).draw(0, "lbp")
        figure.draw_without_rendering()
    boxes = [axes.title.get_window_extent() for axes in figure.axes]
    plt.close(figure)
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
