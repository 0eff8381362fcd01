"""`TextureClassifier` against a colour histogram and a pretrained network, DINOv2-small.

    python -m benchmarks.classifier DIRECTORY     # accuracy; writes data/classifier.csv
    python -m benchmarks.classifier DIRECTORY --reuse-peers   # the same, for our columns alone
    python -m benchmarks.classifier --timing      # cost; writes data/classifier_cost.csv

docs/classifier.md says what DIRECTORY holds. The network needs torch and transformers.
"""

import argparse
import hashlib
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import skimage.data
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from threadpoolctl import threadpool_limits

import textonlib as tl
from benchmarks.harness import measure_best_seconds
from textonlib._utils.paths import get_cache_directory
from textonlib.applications.classification.feature_blocks import compute_features, select_blocks
from textonlib.applications.classification.stacked_ridge import StackedRidgeClassifier
from textonlib.applications.common.feature_groups import OPTIONAL_GROUPS
from textonlib.applications.evaluation.groups import GroupedSplitter, resolve_groups
from textonlib.datasets import Database
from textonlib.experiments.recorded import DATA_DIRECTORY
from textonlib.io import resize_image

SPLIT_COUNT = 20
SEED = 7
#: The baselines are given the best of these, on the test images.
GAMMA_SCALES = (0.25, 1, 2)
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
#: For each dataset: whether the classifier was designed on it, the maximum number of images per
#: class, and the training sizes, each with the kind of group that splits keep together.
DATASETS = {
    "colorectal": ("design", 200, [(5, ""), (20, ""), (20, "slide")]),
    "steel": ("design", 100, [(5, ""), (20, "")]),
    "tiles": ("design", 100, [(20, ""), (20, "specimen")]),
    "KTH-TIPS": ("design", 40, [(5, "")]),
    "CUReT, colour": ("held out", 12, [(6, "")]),
    "MSRC regions": ("held out", 100, [(5, "photograph"), (20, "photograph")]),
}


def load_dataset(name, data_directory):
    """Return a dataset's images in colour, their labels and their groups."""
    applied = data_directory / "applied"
    groups = "none"
    match name:
        case "MSRC regions":
            return extract_regions(tl.load_database("scenes", data_directory))
        case "colorectal":
            dataset = tl.load_images(applied / "colorectal")
            groups = r"HE-\d\d"
        case "steel":
            dataset = tl.load_images(applied / "steel", r"^(.+)_\d+")
        case "tiles":
            dataset = tl.load_images(applied / "tiles", exclude="*.png")
            groups = applied / "tiles_groups.csv"
        case "KTH-TIPS":
            dataset = tl.load_database("kth_tips", data_directory)
        case "CUReT, colour":
            dataset = tl.load_images(applied / "curet_colour")
    dataset = dataset.with_channel("all")
    return dataset.images, dataset.labels, resolve_groups(dataset, groups)


def extract_regions(scenes):
    """Return each labelled region as a masked image, its label and its photograph's index."""
    images = []
    photograph_indices = []
    for index, image in enumerate(scenes.images.with_channel("all")):
        region_map = scenes.regions[index]
        for region in range(region_map.max() + 1):
            images.append(np.ma.MaskedArray(image, np.dstack([region_map != region] * 3)))
            photograph_indices.append(index)
    dataset = Database("regions", images=images, labels=scenes.labels)
    return dataset.images.with_channel("all"), dataset.labels, np.array(photograph_indices)


def compute_colour_histogram(image):
    """Return the square roots of 8 × 8 × 8 bins of colour, or of 32 bins of grey."""
    pixels = np.ma.compress_rows(np.ma.asarray(image).reshape(-1, image.shape[2])).astype(int)
    codes = pixels[:, 0] >> 3 if pixels.shape[1] == 1 else (pixels >> 5) @ [64, 8, 1]
    return np.sqrt(np.bincount(codes, minlength=512) / len(codes))


@cache
def load_network():
    import torch
    from transformers import AutoModel

    torch.set_num_threads(1)
    return AutoModel.from_pretrained("facebook/dinov2-small").to(torch.bfloat16).eval()


def preprocess_image(image):
    """Return the network's input. A region is cropped, and padded with its mean colour."""
    if np.ma.is_masked(image):
        rows, columns = np.nonzero(~image.mask[..., 0])
        image = image[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        image = np.where(image.mask, image.mean(axis=(0, 1)), image).astype(np.uint8)
    return (resize_image(image, 224, 224) / 255 - IMAGENET_MEAN) / IMAGENET_STD


def compute_embeddings(images):
    """Return the class token and the mean patch token of each image."""
    import torch

    batch = torch.tensor(np.array([preprocess_image(image) for image in images]))
    with torch.inference_mode():
        tokens = load_network()(batch.permute(0, 3, 1, 2).bfloat16()).last_hidden_state.float()
    return torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1).numpy()


def get_cached_embeddings(images):
    key = hashlib.sha256(" ".join(images.compute_digests()).encode()).hexdigest()[:16]
    path = get_cache_directory() / f"dinov2-{key}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        batches = [compute_embeddings(images[i : i + 4]) for i in range(0, len(images), 4)]
        np.save(path, np.vstack(batches))
    return np.load(path)


def compute_balanced_accuracy(labels, predicted):
    return 100 * np.mean([np.mean(predicted[labels == i] == i) for i in np.unique(labels)])


def score_baseline(features, labels, splits):
    """Return the balanced accuracy of RBF kernel ridge regression, at its best gamma."""
    targets = np.eye(labels.max() + 1)[labels]
    accuracies = np.empty((len(splits), len(GAMMA_SCALES)))
    for i, (train, test) in enumerate(splits):
        squared_distances = cdist(features, features[train], "sqeuclidean")
        squared_distances /= squared_distances[train].mean()
        for j, gamma_scale in enumerate(GAMMA_SCALES):
            kernel = np.exp(-gamma_scale * squared_distances)
            ridge = KernelRidge(0.01, kernel="precomputed").fit(kernel[train], targets[train])
            predicted = ridge.predict(kernel[test]).argmax(axis=1)
            accuracies[i, j] = compute_balanced_accuracy(labels[test], predicted)
    return accuracies.mean(axis=0).max()


def compute_calibration_error(probabilities, labels):
    """Return the expected calibration error in ten bins, with equal weight for every class."""
    confidence = probabilities.max(axis=1)
    weights = 1 / np.bincount(labels)[labels]
    errors = weights * (confidence - (probabilities.argmax(axis=1) == labels))
    bin_indices = (10 * confidence).astype(int).clip(0, 9)
    return np.abs(np.bincount(bin_indices, errors)).sum() / weights.sum()


def score_classifier(features, labels, groups, splits):
    """Return the classifier's metrics. Novelty detection is fitted without a third of classes."""

    def fit_classifier(mask, ignore=()):
        return StackedRidgeClassifier(ignore).fit(features[mask], labels[mask], groups[mask])

    rng = np.random.default_rng(SEED)
    class_count = labels.max() + 1
    metrics = []
    probabilities = []
    for train, test in splits:
        model = fit_classifier(train).model_
        scores, _ = model.compute_scores(features[test])
        probabilities.append(model.compute_probabilities(scores))
        pattern_predicted = fit_classifier(train, OPTIONAL_GROUPS).predict(features[test])
        is_known = np.isin(labels, rng.permutation(class_count)[round(class_count / 3) :])
        subset_model = fit_classifier(train & is_known).model_
        subset_scores, distances = subset_model.compute_scores(features[test])
        detector = subset_model.novelty_detector
        is_inlier = detector.compute_scores(subset_scores, distances) <= detector.threshold
        metrics.append(
            {
                "ours": compute_balanced_accuracy(labels[test], scores.argmax(axis=1)),
                "pattern alone": compute_balanced_accuracy(labels[test], pattern_predicted),
                "members familiar": 100 * is_inlier[is_known[test]].mean(),
                "strangers familiar": 100 * is_inlier[~is_known[test]].mean(),
                **{group: 100 * value for group, value in model.group_importances.items()},
            }
        )
    test_labels = np.concatenate([labels[test] for _, test in splits])
    error = compute_calibration_error(np.vstack(probabilities), test_labels)
    return {**pd.DataFrame(metrics).mean().round(1), "calibration error": round(error, 3)}


def measure_accuracy(data_directory, reuse_peers):
    """Yield the table's rows. With `reuse_peers`, the baselines' columns are the recorded ones."""
    if reuse_peers:
        recorded = pd.read_csv(DATA_DIRECTORY / "classifier.csv", keep_default_na=False)
        recorded = recorded.set_index(["set", "L", "by"])[["histogram", "DINOv2"]]
    for name, (role, max_count, settings) in DATASETS.items():
        images, labels, groups = load_dataset(name, data_directory)
        rng = np.random.default_rng(SEED)
        classes = range(labels.max() + 1)
        samples = [rng.permutation(np.flatnonzero(labels == i))[:max_count] for i in classes]
        indices = np.sort(np.hstack(samples))
        images = images[indices].load_into_memory()
        labels = labels[indices]
        groups = np.unique(groups[indices], return_inverse=True)[1]
        features = np.array([compute_features(image) for image in images])
        baselines = {}
        if not reuse_peers:
            baselines["histogram"] = np.array([compute_colour_histogram(x) for x in images])
            baselines["DINOv2"] = get_cached_embeddings(images)
        for train_size, group_kind in settings:
            split_groups = groups if group_kind else np.arange(len(labels))
            grouped = GroupedSplitter(labels, split_groups, list(map(str, classes)))
            splits = list(
                zip(*grouped.build_random_splits(train_size, SPLIT_COUNT, SEED), strict=True)
            )
            row = {"set": name, "role": role, "images": len(labels)}
            row |= {"L": train_size, "by": group_kind}
            row |= {
                key: round(score_baseline(X, labels, splits), 1) for key, X in baselines.items()
            }
            if reuse_peers:
                row |= recorded.loc[name, train_size, group_kind].to_dict()
            row |= score_classifier(features, labels, split_groups, splits)
            print(row, flush=True)
            yield row


def measure_prediction_time():
    """Time the prediction of one 200 × 200 colour image, by a model of 100 images."""
    photograph = skimage.data.immunohistochemistry()
    corners = np.random.default_rng(SEED).integers(0, 312, (100, 2))
    images = [photograph[y : y + 200, x : x + 200] for y, x in corners]
    features = np.array([compute_features(image) for image in images])
    query = images[0].copy()

    def make_predictor(ignore):
        model = StackedRidgeClassifier(ignore).fit(features, np.arange(100) % 5)
        return lambda: model.predict(compute_features(query, select_blocks(ignore))[None])

    tasks = {
        "ours, every cue": (1, make_predictor(())),
        "ours, pattern alone": (1, make_predictor(OPTIONAL_GROUPS)),
        "DINOv2, one at a time": (1, partial(compute_embeddings, [query])),
        "DINOv2, four at a time": (4, partial(compute_embeddings, [query] * 4)),
    }
    image_counts, functions = zip(*tasks.values(), strict=True)
    for function in functions:
        function()
    durations = measure_best_seconds(*functions, budget=10)
    for name, image_count, duration in zip(tasks, image_counts, durations, strict=True):
        row = {"method": name, "milliseconds": round(1000 * duration / image_count, 1)}
        print(row)
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("data_directory", type=Path, nargs="?")
    mode.add_argument("--timing", action="store_true")
    parser.add_argument("--reuse-peers", action="store_true")
    arguments = parser.parse_args()
    if arguments.timing:
        rows = measure_prediction_time()
        file_name = "classifier_cost.csv"
    else:
        rows = measure_accuracy(arguments.data_directory, arguments.reuse_peers)
        file_name = "classifier.csv"
    with threadpool_limits(1):
        table = pd.DataFrame(rows)
    table.to_csv(DATA_DIRECTORY / file_name, index=False, lineterminator="\n")


if __name__ == "__main__":
    main()
