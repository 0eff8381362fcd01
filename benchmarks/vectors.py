"""Distances, texton search and k-means against their peers: ``python -m benchmarks.vectors``."""

import argparse
from functools import partial

import faiss
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import additive_chi2_kernel
from threadpoolctl import threadpool_limits

import textonlib as tl
from benchmarks.harness import format_milliseconds, measure_best_seconds, print_header, print_row
from textonlib._kernels.standardisation import standardise_image
from textonlib.descriptors import STATISTICAL_FEATURES
from textonlib.textons.statistical import ITERATION_COUNT, k_means, sample_vectors


def print_comparison(name, target, run, **peers):
    elapsed, *peer_times = measure_best_seconds(run, *peers.values(), budget=1.5)
    fastest = int(np.argmin(peer_times))
    peer = list(peers)[fastest]
    peer_time = peer_times[fastest]
    print_row(
        name,
        peer,
        format_milliseconds(elapsed),
        format_milliseconds(peer_time),
        f"**{peer_time / elapsed:.1f}**",
        target,
    )


def benchmark_search(method, target, database):
    is_training = database.get_within_class_indices() < 20
    transformer = tl.descriptor(method, textons_per_class=-(-2500 // len(database.classes)))
    textons = transformer.fit(
        database.images[is_training], database.labels[is_training]
    ).textons_.astype(np.float32)
    vector_maps = [
        STATISTICAL_FEATURES[method].compute(standardise_image(image))
        for image in database.images[40::81]
    ]
    images = [vector_map.reshape(-1, textons.shape[1]) for vector_map in vector_maps]
    index = faiss.IndexFlatL2(textons.shape[1])
    index.add(textons)
    model = KMeans(len(textons), init=textons, n_init=1, max_iter=1).fit(textons)
    print_comparison(
        f"nearest_texton, {method}, {len(images)} images",
        target,
        lambda: [tl.nearest_texton(vectors, textons) for vectors in images],
        faiss=lambda: [index.search(vectors, 1) for vectors in images],
        **{"scikit-learn": lambda: [model.predict(vectors) for vectors in images]},
    )


def benchmark_k_means(method, target, database):
    rng = np.random.default_rng(0)
    images = database.images[:20]
    vectors = np.concatenate(
        [sample_vectors(image, STATISTICAL_FEATURES[method], 5000, rng) for image in images]
    )
    peer = faiss.Kmeans(
        vectors.shape[1], 250, niter=ITERATION_COUNT, max_points_per_centroid=len(vectors)
    )
    run = partial(k_means, vectors, 250, rng)
    peer.train(vectors)
    inertia = [
        np.sum((vectors - centres[tl.nearest_texton(vectors, centres)]) ** 2, dtype=float)
        for centres in (run(), peer.centroids)
    ]
    name = f"k-means, {method} (our inertia ÷ theirs: {inertia[0] / inertia[1]:.3f})"
    print_comparison(name, target, run, faiss=partial(peer.train, vectors))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a directory with KTH-TIPS; default: use the demo set")
    data = parser.parse_args().data
    database = tl.load_database("kth_tips", data, demo=data is None)
    print(f"On {database.description}:")
    print_header("ours", "fastest peer", "our ms", "its ms", "speed-up", "target")
    X = np.resize(tl.descriptor("binary_mr8").transform(database.images), (1000, 2048))
    peer = {"scikit-learn": partial(additive_chi2_kernel, X)}
    tl.chi2_distances(X[:2])
    print_comparison("chi2_distances, 1000 × 2048", 35, partial(tl.chi2_distances, X), **peer)
    for method, targets in ("statistical_mr8", (1.5, 1)), ("statistical_joint", (2, 2.5)):
        benchmark_search(method, targets[0], database)
        benchmark_k_means(method, targets[1], database)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
