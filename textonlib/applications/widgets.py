"""Widgets for JupyterLab."""

import html
import tempfile
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path

import ipywidgets
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator, clone

from textonlib._utils.arrays import Array
from textonlib.applications.evaluation.methods import name_methods
from textonlib.classify import PcaNeighbours
from textonlib.datasets import Database
from textonlib.distances import chi2_distances
from textonlib.io import Channel, ImageSequence, load_image, read_image, to_grey
from textonlib.model_selection.fitting import select_classifier
from textonlib.model_selection.methods import resolve_method
from textonlib.morphology.sieve import KINDS, Kind, sieve
from textonlib.rendering import diagrams, plots
from textonlib.transformers import descriptor

#: A larger image is cropped to this size, since downsampling would change its texture.
CROP_SIZE = 700
#: The explorer subsamples a dataset to at most this many images and pixels.
_MAX_IMAGES = 1000
_MAX_PIXELS = 400_000_000
_NEIGHBOUR_COUNT = 5
#: The characters per line of a caption, and the characters in its class name or its path.
_CAPTION_WIDTH = 22
_MAX_NAME_LENGTH = 3 * _CAPTION_WIDTH


def _crop_centre(image: Array, _index: int = 0) -> Array:
    """Crop `image` to `CROP_SIZE` about its centre, or about the median of its unmasked pixels."""
    centre = np.array(image.shape[:2]) // 2
    if max(image.shape[:2]) > CROP_SIZE and np.ma.is_masked(image):
        valid_mask = ~np.ma.getmaskarray(np.ma.atleast_3d(image))[..., 0]
        centre[0] = np.searchsorted(np.cumsum(valid_mask.sum(axis=1)), valid_mask.sum() / 2)
        centre[1] = np.quantile(np.flatnonzero(valid_mask[centre[0]]), 0.5, method="lower")
    top, left = np.maximum(np.minimum(centre + CROP_SIZE // 2, image.shape[:2]) - CROP_SIZE, 0)
    return image[top : top + CROP_SIZE, left : left + CROP_SIZE].copy()


class _FigurePanel(ipywidgets.VBox):
    """Controls above a figure, shown as an Image because an Output can stall a headless run.

    `plot` is called with the values of `controls`, and `add_image` with each opened file.
    """

    def __init__(
        self,
        plot: Callable[..., Figure],
        add_image: Callable[[str, Array], None],
        channel: Channel = "grey",
        **controls: ipywidgets.ValueWidget,
    ) -> None:
        self._plot = plot
        self._add_image = add_image
        self._channel = channel
        self.controls = controls
        self.canvas = ipywidgets.Image(format="png", layout={"max_width": "100%"})
        self.message = ipywidgets.HTML()
        # The Jupyter server drops a larger message without notifying the kernel.
        self.upload = ipywidgets.FileUpload(
            description="Upload, to 10 MB", layout={"width": "14em"}
        )
        self.path = ipywidgets.Text(
            description="or open", placeholder="the path of an image", continuous_update=False
        )
        self.upload.observe(self._handle_upload, "value")
        self.path.observe(self._handle_path, "value")
        for control in controls.values():
            control.observe(self._update_figure, "value")
        inputs = [*controls.values(), self.upload, self.path]
        row = ipywidgets.HBox(inputs, layout={"flex_flow": "row wrap"})
        super().__init__([row, self.message, ipywidgets.Box([self.canvas])])
        self._update_figure()

    def _update_figure(self, _change: object = None) -> None:
        self._show_message("working…")
        existing_figures = set(plt.get_fignums())
        arguments = {name: control.value for name, control in self.controls.items()}
        try:
            with plt.rc_context(plots.STYLE), plt.ioff():
                self.canvas.value = plots.encode_figure(self._plot(**arguments), "png", 90)
            self._show_message("")
            self.canvas.layout.display = None
        except ValueError as error:
            self._show_error(str(error))
        except (Exception, KeyboardInterrupt) as error:  # A user's function may raise anything.
            self._show_error(f"{type(error).__name__} {error}")
        for figure_number in set(plt.get_fignums()) - existing_figures:
            plt.close(figure_number)

    def _handle_upload(self, _change: object) -> None:
        if not self.upload.value:
            return
        (file,) = self.upload.value
        self.upload.value = ()  # So that the same file can be uploaded again.
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "upload" + Path(file["name"]).suffix)
            path.write_bytes(file["content"])
            self._open_image(path, file["name"])

    def _handle_path(self, _change: object) -> None:
        name = self.path.value.strip()
        if name:
            self._open_image(Path(name), name)

    def _open_image(self, path: Path, name: str) -> None:
        self._show_message("reading…")
        try:
            image = read_image(path.expanduser(), channel=self._channel)
        except Exception as error:  # An upload is reported by its name, not its temporary path.
            self._show_error(str(error).replace(str(path), name))
            return
        for control in self.controls.values():
            control.unobserve(self._update_figure, "value")
        self._add_image(name, image)
        for control in self.controls.values():
            control.observe(self._update_figure, "value")
        self._update_figure()

    def _show_message(self, text: str, colour: str | None = None) -> None:
        self.message.style.text_color = colour
        self.message.value = html.escape(text)

    def _show_error(self, text: str) -> None:
        self._show_message(text, "#b3261e")
        self.canvas.layout.display = "none"


class _SieveView:
    """An image and its sieve decompositions, each computed on first use."""

    def __init__(self, image: Array, scales: Sequence[int]) -> None:
        self._scales = list(scales)
        self.set_image("", load_image(image))

    def set_image(self, name: str, image: Array) -> None:
        self._image = _crop_centre(image)
        self._decompositions: dict[str, Array] = {}
        self._caption = [name] if name else []
        if self._image.shape != image.shape:
            sizes = self._image.shape + image.shape
            self._caption.append("the middle {} × {} of {} × {} pixels".format(*sizes))

    def plot_scale(self, scale: int, kind: Kind) -> Figure:
        if kind not in self._decompositions:
            self._decompositions[kind] = sieve(self._image, self._scales, kind)
        sieved = self._decompositions[kind][self._scales.index(scale)]
        low = float(self._image.min())
        high = float(self._image.max())
        limit = (high - low) / 3 or 1
        residual = self._image - sieved.astype(float)
        figure, (left, right) = plt.subplots(1, 2, figsize=(8, 4.2))
        plots.draw_image(left, sieved, f"scale {scale}", vmin=low, vmax=high)
        plots.draw_image(right, residual, "removed", cmap="RdBu_r", vmin=-limit, vmax=limit)
        figure.supxlabel(textwrap.fill(": ".join(self._caption), 90), fontsize=9)
        return figure


def make_sieve_slider(image: Array, scales: Sequence[int]) -> ipywidgets.VBox:
    """Return a widget that shows an image sieved to one of `scales`, and the residual.

    The user can upload another image. A large image is cropped to `CROP_SIZE`.
    """
    view = _SieveView(image, scales)
    slider = ipywidgets.SelectionSlider(
        options=scales, value=scales[len(scales) // 2], description="scale", continuous_update=False
    )
    kinds = ipywidgets.Dropdown(options=list(KINDS), description="kind")
    return _FigurePanel(view.plot_scale, view.set_image, scale=slider, kind=kinds)


def _to_preview(image: Array) -> Array:
    """Return the (H, W) luminance of an RGB image, or the mean of any other number of bands."""
    return to_grey(image) if image.ndim == 2 or image.shape[2] == 3 else image.mean(axis=2)


class NeighbourExplorer:
    """Shows an image, its code map, its features and its nearest neighbours under any method.

    Do not use it to estimate accuracy: a dictionary is learnt from all the images, and a large
    image is cropped to `CROP_SIZE`.

    Parameters
    ----------
    dataset : Database
        Images with one label each.
    methods : list or dict
        Names of descriptors, functions of an image, or transformers.
    jobs : int, optional
        The number of workers; -1 uses every core.

    Attributes
    ----------
    names : list of str
        The names of the images that can be selected.
    """

    def __init__(self, dataset: Database, methods: object, jobs: int | None = -1) -> None:
        image_count = len(dataset.images)
        if len(dataset.labels) != image_count:
            raise ValueError(
                f"dataset must have one label per image, not per region; got "
                f"{len(dataset.labels)} labels for {image_count} images"
            )
        pixel_count = dataset.images[0].size
        max_count = min(_MAX_IMAGES, max(_MAX_PIXELS // pixel_count, 4 * _NEIGHBOUR_COUNT))
        indices = np.linspace(0, image_count - 1, min(image_count, max_count)).round().astype(int)
        self.images = dataset.images[indices].with_transform(_crop_centre)
        self.labels = dataset.labels[indices]
        self.classes = dataset.classes
        self.names = [dataset.names[i] for i in indices]
        self.methods = name_methods(methods)
        self.jobs = jobs
        self._dataset = dataset
        self._should_preload = pixel_count > 4 * CROP_SIZE**2
        self._feature_cache: dict[str, tuple[BaseEstimator, Array]] = {}

    def _extract_features(self, name: str) -> tuple[BaseEstimator, Array]:
        """Return the fitted transformer of a method, and the features of every image."""
        if self._should_preload:
            self.images = self.images.load_into_memory()
            self._should_preload = False
        if name not in self._feature_cache:
            method = self.methods[name]
            step = clone(method) if hasattr(method, "fit") else descriptor(method, n_jobs=self.jobs)
            self._feature_cache[name] = step, step.fit_transform(self.images, self.labels)
        return self._feature_cache[name]

    def _describe_query(self, image: int | Array, method: str) -> tuple[Array, Array]:
        """Return the pixels and the features of an image."""
        step, X = self._extract_features(method)
        if isinstance(image, int | np.integer):
            return self.images[image], X[image]
        channel = self._dataset.images.channel
        if np.ndim(image) == 2 and channel != "all":
            channel = "grey"
        query = ImageSequence([image], names=["the new image"], channel=channel)
        query = query.with_transform(_crop_centre)
        return query[0], step.transform(query)[0]

    def neighbours(self, image: int | Array, method: str) -> Array:
        """Find the nearest other images, by the distance that the method's classifier uses.

        Parameters
        ----------
        image : int, or (H, W) or (H, W, bands) array
            An index into `names`, or a new image.
        method : str
            The name of one of the methods.

        Returns
        -------
        indices : (n_neighbours,) int array
            Up to five indices into `names`, nearest first.
        """
        step, X = self._extract_features(method)
        _, features = self._describe_query(image, method)
        classifier = select_classifier(X, resolve_method(step, self._dataset).is_histogram)
        if isinstance(classifier, PcaNeighbours):
            point = classifier.fit(X, self.labels).projection_.apply(features[None])
            distances = np.linalg.norm(classifier.training_features_ - point, axis=1)
        else:
            distances = chi2_distances(features[None], X)[0]
        order = np.argsort(distances, kind="stable")
        return (order[order != image] if np.ndim(image) == 0 else order)[:_NEIGHBOUR_COUNT]

    def _format_caption(self, index: int, prefix: str = "") -> str:
        """Wrap an image's class and name. Long text loses its start, as a path's end says more."""
        class_name = self.classes[self.labels[index]]
        lines = []
        for text in prefix + class_name, self.names[index].removeprefix(f"{class_name}/"):
            if len(text) > _MAX_NAME_LENGTH:
                text = "…" + text[1 - _MAX_NAME_LENGTH :]
            lines += textwrap.wrap(text, _CAPTION_WIDTH, break_on_hyphens=False)
        return "\n".join(lines)

    def draw(self, image: int | Array, method: str) -> Figure:
        """Plot an image, its first code map, its features and its nearest neighbours.

        Parameters
        ----------
        image : int, or (H, W) or (H, W, bands) array
            An index into `names`, or a new image.
        method : str
            The name of one of the methods.

        Returns
        -------
        figure : matplotlib.figure.Figure
            The plot.
        """
        step, _ = self._extract_features(method)
        pixels, features = self._describe_query(image, method)
        query_index = int(image) if isinstance(image, int | np.integer) else None
        figure, panels = plt.subplot_mosaic("ICHHH;01234", figsize=(9, 5))
        title = "new image" if query_index is None else self._format_caption(query_index)
        plots.draw_image(panels["I"], _to_preview(pixels), title)
        if resolve_method(step, self._dataset).is_histogram:
            diagrams.draw_code_map(panels["C"], step.codes(pixels)[0], "first code map")
        title = textwrap.fill(f"{method}: {len(features)} features", 60)
        diagrams.draw_histogram(panels["H"], features, title)
        for rank, index in enumerate(self.neighbours(image, method)):
            prefix = ""
            if query_index is not None:
                prefix = "✓ " if self.labels[index] == self.labels[query_index] else "✗ "
            title = self._format_caption(index, prefix)
            plots.draw_image(panels[str(rank)], _to_preview(self.images[index]), title)
        for axes in panels.values():
            axes.title.set_fontsize(8.5)
            axes.set(visible=axes.has_data(), anchor="N")  # Reserves space for multi-line titles.
        note = f"; of a large image, the middle {CROP_SIZE} pixels"
        figure.supxlabel(
            f"nearest neighbours{note if CROP_SIZE in pixels.shape else ''}", fontsize=10
        )
        return figure

    def widget(self) -> ipywidgets.VBox:
        """Make an interactive version of `draw`.

        Returns
        -------
        panel : ipywidgets.VBox
            Menus of images and methods and an upload button, above the plot.
        """
        queries: list[int | Array] = list(range(len(self.names)))
        options = list(zip(self.names, queries, strict=True))
        images = ipywidgets.Dropdown(options=options, description="image", layout={"width": "auto"})
        methods = ipywidgets.Dropdown(options=list(self.methods), description="method")

        def plot_query(image: int, method: str) -> Figure:
            return self.draw(queries[image], method)

        def add_image(name: str, image: Array) -> None:
            queries.append(_crop_centre(image))
            images.options = [(f"new: {name}", len(queries) - 1), *images.options]
            images.value = len(queries) - 1

        channel = self._dataset.images.channel
        return _FigurePanel(plot_query, add_image, channel, image=images, method=methods)
