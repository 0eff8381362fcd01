"""`TextureMapper` against scikit-image's trainable segmentation and DINOv2-small.

    python -m benchmarks.maps timing           # needs no data
    python -m benchmarks.maps large            # time and memory, up to 100 megapixels
    python -m benchmarks.maps mosaics DATA     # these three write their rows of data/maps.csv
    python -m benchmarks.maps scenes DATA
    python -m benchmarks.maps tiles DIRECTORY GROUPS.csv
    python -m benchmarks.maps directory DIRECTORY    # N_train.png, N_scribbles.png, N_test.png, ...

--network adds DINOv2-small to the timing and the first mosaics; it needs torch and transformers.
--no-peers runs the mapper alone; the baselines' rows of data/maps.csv are then left unchanged.
Each baseline gets its best settings, selected on the test images. The mapper has its defaults.
"""

import argparse
import resource
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold
from threadpoolctl import threadpool_limits

import textonlib as tl
from benchmarks.harness import format_milliseconds, measure_best_seconds, print_header, print_row
from textonlib.applications.studies import mosaics
from textonlib.datasets import demo
from textonlib.io import resize_image

MAPPER = "TextureMapper"
FOREST = "scikit-image"
NETWORK = "DINOv2-small"
PATCH_SIZE = 14
IMAGENET_MEAN = [0.485, 0.456, 0.406]
IMAGENET_STD = [0.229, 0.224, 0.225]
MOSAIC_COUNT = 20
CLASSES_PER_MOSAIC = 5


def generate_mosaic_pairs(class_images, seed, scribbles_per_class=3):
    """Yield mosaic pairs of one image from each of five classes. Images are at least 480 × 480."""
    rng = np.random.default_rng(seed)
    for _ in range(MOSAIC_COUNT):
        classes = rng.choice(len(class_images), CLASSES_PER_MOSAIC, replace=False)
        textures = [class_images[i][int(rng.integers(len(class_images[i])))] for i in classes]
        yield mosaics.make_mosaic_pair(textures, rng, scribbles_per_class)


def read_mosaic_pairs(directory):
    """Read each ``N_train.png`` with ``N_scribbles.png``, ``N_test.png`` and ``N_truth.png``."""
    for path in sorted(directory.glob("*_train.png")):
        stem = path.name.removesuffix("train.png")
        paths = [directory / f"{stem}{field}.png" for field in mosaics.MosaicPair._fields]
        yield mosaics.MosaicPair._make(map(tl.read_image, paths))


def compute_basic_features(image):
    channel_axis = -1 if image.ndim == 3 else None
    return multiscale_basic_features(image, sigma_min=1, sigma_max=16, channel_axis=channel_axis)


def fit_forest(X, y, max_samples=0.05):
    """Return the random forest of scikit-image's example."""
    forest = RandomForestClassifier(50, max_depth=10, max_samples=max_samples, random_state=0)
    return forest.fit(X, y)


def smooth_scores(scores, sigma):
    return ndimage.gaussian_filter(scores, sigma, axes=(0, 1))


def predict_probabilities(forest, features):
    scores = forest.predict_proba(features.reshape(-1, features.shape[2]))
    return scores.reshape(*features.shape[:2], -1).astype(np.float32)


def segment_with_mapper(pair):
    yield tl.TextureMapper().fit([pair.train], [pair.scribbles]).predict(pair.test)


def segment_with_forest(pair):
    is_labelled = pair.scribbles > 0
    forest = fit_forest(
        compute_basic_features(pair.train)[is_labelled], pair.scribbles[is_labelled]
    )
    scores = predict_probabilities(forest, compute_basic_features(pair.test))
    for sigma in 8, 16, 32:
        yield smooth_scores(scores, sigma).argmax(axis=2) + 1


def compute_patch_tokens(image):
    import torch

    from benchmarks.classifier import load_network

    grid_size = len(image) // PATCH_SIZE
    grey = resize_image(image, grid_size * PATCH_SIZE, grid_size * PATCH_SIZE)[..., None] / 255
    batch = torch.tensor((grey - IMAGENET_MEAN) / IMAGENET_STD)[None]
    with torch.inference_mode():
        tokens = load_network()(batch.permute(0, 3, 1, 2).bfloat16()).last_hidden_state
    return tokens[0, 1:].float().numpy().reshape(grid_size, grid_size, -1)


def segment_with_network(pair):
    train = compute_patch_tokens(pair.train)
    test = compute_patch_tokens(pair.test)
    classes = np.arange(1, pair.scribbles.max() + 1)
    coverage = resize_image(np.equal.outer(pair.scribbles, classes) * 1.0, *train.shape[:2])
    is_labelled = coverage.max(axis=2) > 0.3
    targets = np.eye(len(classes))[coverage[is_labelled].argmax(axis=1)]
    for alpha, sigma in product((1, 100, 1000, 10000), (0.5, 1, 2)):
        model = Ridge(alpha).fit(train[is_labelled], targets)
        scores = smooth_scores(test @ model.coef_.T + model.intercept_, sigma)
        yield resize_image(scores, *pair.test.shape).argmax(axis=2) + 1


#: Each function yields one segmentation per hyperparameter setting.
SEGMENTERS = {
    MAPPER: segment_with_mapper,
    FOREST: segment_with_forest,
    NETWORK: segment_with_network,
}


def measure_accuracy(title, pairs, baselines):
    pairs = list(pairs)
    for method in MAPPER, *baselines:
        segment = SEGMENTERS[method]
        accuracies = [[np.mean(labels == pair.truth) for labels in segment(pair)] for pair in pairs]
        yield "mosaics", title, method, np.mean(accuracies, axis=0).max()


def measure_novelty_detection(title, pairs):
    """Leave the last texture without scribbles, and count the pixels that are assigned."""
    inlier_recalls = []
    outlier_recalls = []
    for pair in pairs:
        mapper = tl.TextureMapper().fit([pair.train], [pair.scribbles % CLASSES_PER_MOSAIC])
        is_assigned = mapper.label_image(pair.test, familiar_only=True) > 0
        is_outlier = pair.truth == CLASSES_PER_MOSAIC
        inlier_recalls.append(is_assigned[~is_outlier].mean())
        outlier_recalls.append(1 - is_assigned[is_outlier].mean())
    yield "unfamiliar", f"{title}: painted textures assigned", MAPPER, np.mean(inlier_recalls)
    yield "unfamiliar", f"{title}: the other left unassigned", MAPPER, np.mean(outlier_recalls)


def load_outex_montages(data_directory):
    """Join the 20 unrotated images of each Outex class into one of 512 × 640."""
    outex = tl.load_database("outex", data_directory)
    for label in range(len(outex.classes)):
        images = list(outex.images[outex.labels == label])
        yield [np.block([images[start::4] for start in range(4)])]


def run_mosaics(data_directory, baselines):
    fast_baselines = [method for method in baselines if method != NETWORK]
    dataset = tl.load_database("uiuc", data_directory)
    uiuc = [dataset.images[dataset.labels == label] for label in range(len(dataset.classes))]
    outex = list(load_outex_montages(data_directory))
    yield from measure_accuracy("UIUC, seed 0", generate_mosaic_pairs(uiuc, 0), baselines)
    yield from measure_accuracy("UIUC, seed 1", generate_mosaic_pairs(uiuc, 1), fast_baselines)
    pairs = generate_mosaic_pairs(uiuc, 2, scribbles_per_class=1)
    yield from measure_accuracy("UIUC, one dab a class", pairs, fast_baselines)
    yield from measure_accuracy("Outex", generate_mosaic_pairs(outex, 0), fast_baselines)
    yield from measure_novelty_detection("UIUC", generate_mosaic_pairs(uiuc, 0))
    yield from measure_novelty_detection("Outex", generate_mosaic_pairs(outex, 0))


def run_directory(directory, baselines):
    return measure_accuracy(directory.name, read_mosaic_pairs(directory), baselines)


def cross_validate_mapper(images, labels, groups):
    """Return the cross-validated map of each image, from three folds of whole groups."""
    predictions = [None] * len(images)
    for train, test in GroupKFold(3).split(labels, groups=groups):
        mapper = tl.TextureMapper(unlabeled=0)
        mapper.fit([images[i] for i in train], [labels[i] for i in train])
        for i in test:
            predictions[i] = mapper.predict(images[i])
    return predictions


def cross_validate_forest(images, labels, groups):
    """Return the forest's cross-validated probabilities, from the same folds as the mapper's.

    The forest uses every second row and column, and up to 500 pixels per class from each image.
    """
    features = [compute_basic_features(image)[::2, ::2].astype(np.float32) for image in images]
    predictions = [None] * len(images)
    rng = np.random.default_rng(0)
    for train, test in GroupKFold(3).split(labels, groups=groups):
        samples = []
        classes = []
        for i in train:
            subsampled_labels = labels[i][::2, ::2]
            for label in np.unique(subsampled_labels[subsampled_labels > 0]):
                samples.append(rng.permutation(features[i][subsampled_labels == label])[:500])
                classes += [label] * len(samples[-1])
        forest = fit_forest(np.vstack(samples), classes, min(1.0, 20000 / len(classes)))
        for i in test:
            predictions[i] = predict_probabilities(forest, features[i])
    return predictions


def upsample_maps(maps, truths):
    """Enlarge each map by a factor of 2, to the shape of its ground truth."""
    return [
        labels.repeat(2, axis=0).repeat(2, axis=1)[: truth.shape[0], : truth.shape[1]]
        for labels, truth in zip(maps, truths, strict=True)
    ]


def score_scenes(predictions, truths, class_names):
    """Return the pixel accuracy, and each class's recall of regions under majority voting."""
    bin_count = len(class_names) + 1
    true_classes = []
    votes = []
    for predicted, truth in zip(predictions, truths, strict=True):
        for class_number in np.unique(truth[truth > 0]):
            true_classes.append(class_number)
            votes.append(np.bincount(predicted[truth == class_number], minlength=bin_count))
    true_classes = np.array(true_classes)
    votes = np.array(votes)
    is_correct = votes.argmax(axis=1) == true_classes
    recalls = {
        f"regions: {name}": is_correct[true_classes == class_number].mean()
        for class_number, name in enumerate(class_names, 1)
    }
    pixel_accuracy = votes[np.arange(len(votes)), true_classes].sum() / votes.sum()
    return {"pixels": pixel_accuracy, **recalls, "regions: mean": np.mean(list(recalls.values()))}


def run_scenes(data_directory, baselines):
    dataset = tl.load_database("scenes", data_directory)
    truths = mosaics.get_scene_label_images(dataset)
    groups = range(len(truths))
    for mode, sequence in ("colour", dataset.images.with_channel("all")), ("grey", dataset.images):
        images = list(sequence)
        predictions = cross_validate_mapper(images, truths, groups)
        results = {MAPPER: score_scenes(predictions, truths, dataset.classes)}
        if FOREST in baselines:
            probabilities = cross_validate_forest(images, truths, groups)
            candidates = []
            for sigma in 1, 2, 4, 8:
                maps = [smooth_scores(scores, sigma).argmax(axis=2) + 1 for scores in probabilities]
                candidates.append(
                    score_scenes(upsample_maps(maps, truths), truths, dataset.classes)
                )
            results[FOREST] = max(candidates, key=lambda scores: scores["pixels"])
        for method, scores in results.items():
            for measure, score in scores.items():
                yield "scenes", measure, f"{method}, {mode}", score


def compute_jaccard_index(predicted_masks, true_masks):
    pairs = list(zip(predicted_masks, true_masks, strict=True))
    intersection = sum((predicted & truth).sum() for predicted, truth in pairs)
    return intersection / sum((predicted | truth).sum() for predicted, truth in pairs)


def run_tiles(directory, groups_path, baselines):
    table = pd.read_csv(groups_path)
    table = table.assign(kind=table.file.str.extract(r"MT_(\w+)/")[0]).query("kind != 'Free'")
    table = table.groupby(["kind", "group"]).head(2)  # Two exposures of each tile.
    for kind, subset in [*table.groupby("kind"), ("all kinds", table)]:
        paths = [directory / name for name in subset.file]
        images = [tl.read_image(path) for path in paths]
        masks = [tl.read_image(path.with_suffix(".png")) > 127 for path in paths]
        labels = [mask + np.uint8(1) for mask in masks]
        predictions = cross_validate_mapper(images, labels, subset.group)
        score = compute_jaccard_index([predicted == 2 for predicted in predictions], masks)
        yield "tiles", kind.lower(), MAPPER, score
        if FOREST not in baselines:
            continue
        probabilities = cross_validate_forest(images, labels, subset.group)
        candidates = []
        for sigma in 0.5, 2, 8:
            defect_scores = [smooth_scores(scores[..., 1], sigma) for scores in probabilities]
            for threshold in 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95:
                maps = upsample_maps([scores > threshold for scores in defect_scores], masks)
                candidates.append(compute_jaccard_index(maps, masks))
        yield "tiles", kind.lower(), FOREST, max(candidates)


def make_demo_pair():
    textures = [demo.load_demo_texture(name) for name in demo.CLASSES[:CLASSES_PER_MOSAIC]]
    return mosaics.make_mosaic_pair(textures, np.random.default_rng(0))


def run_timing(baselines):
    pair = make_demo_pair()

    def segment_once(method):
        return next(SEGMENTERS[method](pair))

    methods = [MAPPER, *baselines]
    for method in methods:
        segment_once(method)  # Compiles the kernels and loads the network.
    print_header("learn from one 480 × 480 mosaic and map another, one core", "ms", "× ours")
    durations = measure_best_seconds(
        *[partial(segment_once, method) for method in methods], budget=8
    )
    for method, duration in zip(methods, durations, strict=True):
        print_row(method, format_milliseconds(duration), f"{duration / durations[0]:.1f}")


def run_large(_baselines):
    pair = make_demo_pair()
    mapper = tl.TextureMapper().fit([pair.train], [pair.scribbles])
    mapper.predict(pair.test)
    print_header(
        "megapixels", "CPU seconds", "seconds a megapixel", "peak memory of the process, MB"
    )
    for size in 2500, 5000, 10000:
        image = np.pad(pair.test, (0, size - mosaics.MOSAIC_SIZE), "symmetric")
        start = time.process_time()
        mapper.predict(image)
        duration = time.process_time() - start
        peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        megapixels = image.size / 1e6
        print_row(
            f"{megapixels:g}", f"{duration:.1f}", f"{duration / megapixels:.3f}", peak_megabytes
        )


def record_scores(table):
    """Update the rows of data/maps.csv that `table` has, and keep the others."""
    if mosaics.RESULTS_PATH.exists():
        table = pd.concat([pd.read_csv(mosaics.RESULTS_PATH), table])
    table = table.groupby(["job", "measure", "method"], sort=False, as_index=False).last()
    table.to_csv(mosaics.RESULTS_PATH, index=False, lineterminator="\n")


def main():
    functions = run_timing, run_large, run_mosaics, run_scenes, run_tiles, run_directory
    jobs = {function.__name__.removeprefix("run_"): function for function in functions}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("job", choices=jobs)
    parser.add_argument("paths", type=Path, nargs="*")
    parser.add_argument("--network", action="store_true")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    baselines = [FOREST, NETWORK] if arguments.network else [FOREST]
    if arguments.no_peers:
        baselines = []
    with threadpool_limits(1):
        rows = list(jobs[arguments.job](*arguments.paths, baselines) or ())
    if rows:
        table = pd.DataFrame(rows, columns=["job", "measure", "method", "score"])
        table["score"] = (100 * table.score).round(1)
        print(table.to_string(index=False))
        if arguments.job != "directory":
            record_scores(table)


if __name__ == "__main__":
    main()
