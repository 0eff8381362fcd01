"""Reference implementations of both papers' methods, in NumPy and SciPy: short but slow.

Each function has the name of an optimised function or descriptor, and the tests require the same
output from both. These functions do not validate their input, take no mask, and share no code with
the rest of the library. Equation, table and figure numbers are those of Guo et al. [1]_. Southam
and Harvey [2]_ do not number their equations, so their sections are cited.

References
----------
.. [1] Z. Guo et al., "Texture classification by texton: statistical versus binary", PLoS ONE 9(2),
       e88073, 2014.
.. [2] P. Southam and R. Harvey, "Texture granularities", ICIAP 2005.
"""

# Upper-case variables are the symbols of the cited equations.
# ruff: noqa: N806

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage, signal, stats

Array = NDArray
#: A structuring element: the (row, column) offsets of its pixels.
Element = Sequence[tuple[int, int]]
#: A difference or response smaller than this, in standard deviations of the image, is zero.
ZERO_TOLERANCE = 1e-10
#: The lower bound of a measure before its logarithm is taken.
MIN_MEASURE = 1e-6
#: The constant of Weber's law in Varma and Zisserman's contrast normalisation.
WEBER_CONSTANT = 0.03


# Guo et al.: common steps


def normalised(image: Array) -> Array:
    """Standardise an image to mean 0 and standard deviation 1.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.

    Returns
    -------
    (H, W) float64 array
        Zeros if the image is constant.
    """
    image = np.asarray(image, float)
    return (image - image.mean()) / image.std() if np.ptp(image) else np.zeros(image.shape)


def histograms(maps: Iterable[Array], sizes: Iterable[int]) -> Array:
    """Concatenate the histograms of code maps.

    Parameters
    ----------
    maps : iterable of integer arrays
        Code maps.
    sizes : iterable of int
        The number of bins for each map.

    Returns
    -------
    (sum(sizes),) float64 array
        Each histogram sums to 1.
    """
    frequencies = []
    for codes, bin_count in zip(maps, sizes, strict=True):
        frequencies.append(np.bincount(codes.ravel(), minlength=bin_count) / codes.size)
    return np.concatenate(frequencies)


def riu2(bits: Array) -> Array:
    """Compute the rotation-invariant uniform code of a circle of bits (Eqs. 4 and 5).

    Parameters
    ----------
    bits : (P, ...) bool array
        A circle of P bits at each position.

    Returns
    -------
    (...) int array
        The number of ones if they form one arc, otherwise P + 1.
    """
    bits = np.asarray(bits, int)
    transitions = np.abs(bits - np.roll(bits, 1, axis=0)).sum(axis=0)  # Eq. 5
    return np.where(transitions <= 2, bits.sum(axis=0), len(bits) + 1)  # Eq. 4


def filter_bank() -> Array:
    """Return the filters of Fig. 1.

    Returns
    -------
    (38, 49, 49) float64 array
        18 edge and 18 bar filters (3 scales × 6 angles), a Gaussian and its Laplacian.
    """
    y, x = np.mgrid[24:-25:-1, -24:25]
    edges = []
    bars = []
    for sigma, angle in product((1, 2, 4), np.radians(range(0, 180, 30))):
        along = (x * np.cos(angle) - y * np.sin(angle)) / (3 * sigma)
        across = (x * np.sin(angle) + y * np.cos(angle)) / sigma
        gaussian = np.exp(-(along**2 + across**2) / 2)
        edges.append(-across * gaussian)
        bars.append((across**2 - 1) * gaussian)
    sigma = 10
    squared_radius = (x**2 + y**2) / sigma**2
    gaussian = np.exp(-squared_radius / 2)
    laplacian = (squared_radius - 2) * gaussian
    kernels = [kernel - kernel.mean() for kernel in (*edges, *bars, gaussian, laplacian)]
    return np.array([kernel / np.abs(kernel).sum() for kernel in kernels])


def filter_responses(image: Array) -> Array:
    """Convolve the normalised image with each of the 38 filters (Eq. 3).

    Parameters
    ----------
    image : (H, W) array
        Grey levels.

    Returns
    -------
    (38, H - 48, W - 48) float64 array
        The responses.
    """
    image = normalised(image)
    responses = np.array([signal.fftconvolve(image, kernel, "valid") for kernel in filter_bank()])
    return np.where(np.abs(responses) <= ZERO_TOLERANCE, 0, responses)


def rows_of_the_bank(planes: Array) -> list[Array]:
    """Group the 38 filters' entries into the 8 rows of Fig. 1.

    Parameters
    ----------
    planes : (38, ...) array
        One entry per filter.

    Returns
    -------
    list of 8 arrays
        Six groups of 6 orientations, then the Gaussian and the Laplacian.
    """
    return np.split(planes, [6, 12, 18, 24, 30, 36, 37])


def apply_measure(responses: Array, measure: str | Callable) -> Array:
    """Convert filter responses to the non-negative density of the measure μ in Eq. 1.

    Parameters
    ----------
    responses : array
        Responses of the normalised image.
    measure : {"positive_part", "magnitude", "offset"} or callable
        The offset is the mean of an image with mean 128 and standard deviation 20.

    Returns
    -------
    array
        The densities, in the shape of `responses`.
    """
    if callable(measure):
        return measure(responses)
    values = {
        "positive_part": responses,
        "magnitude": abs(responses),
        "offset": responses + 128 / 20,
    }
    return np.maximum(values[measure], 0)


def power_law(measure: Array, radius: int = 5) -> Array:
    """Fit log μ(B(x, y, r)) = D log r + L at each pixel (Eq. 1).

    Parameters
    ----------
    measure : (H, W) array
        The non-negative density of the measure μ.
    radius : int
        The largest radius r.

    Returns
    -------
    (2, H - 2 radius, W - 2 radius) float64 array
        The fractal dimension D and the fractal length L.
    """
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    windows = sliding_window_view(measure.astype(float), y.shape)
    radii = np.arange(1, radius + 1)
    masses = np.array([windows[..., y * y + x * x <= r * r].sum(axis=2) for r in radii])
    logs = np.log(np.maximum(masses, MIN_MEASURE))
    return np.polyfit(np.log(radii), logs.reshape(radius, -1), 1).reshape(2, *logs.shape[1:])


def chi2_distances(X: Array, Y: Array | None = None) -> Array:
    """Compute chi-square distances between histograms (Eq. 14).

    Parameters
    ----------
    X : (n, d) array
        Histograms.
    Y : (m, d) array, optional
        Histograms; by default, `X`.

    Returns
    -------
    (n, m) float64 array
        The distance from each row of `X` to each row of `Y`.
    """
    T = np.asarray(X, float)[:, None]
    L = np.asarray(X if Y is None else Y, float)[None]
    return ((T - L) ** 2 / np.where(T + L > 0, T + L, 1)).sum(axis=2)


def chi2_nearest_neighbour(train: Array, labels: Array, test: Array) -> Array:
    """Classify each test histogram by the training histogram that minimises Eq. 14.

    Parameters
    ----------
    train : (n, d) array
        Training features.
    labels : (n,) array
        Training labels.
    test : (m, d) array
        Test features.

    Returns
    -------
    (m,) array
        Predicted labels.
    """
    return labels[chi2_distances(test, train).argmin(axis=1)]


# Guo et al.: LBP and the binary textons


def circle(image: Array, points: int, radius: float) -> tuple[Array, Array]:
    """Sample a circle around each pixel by bilinear interpolation.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    points : int
        The number of samples on the circle.
    radius : float
        The radius in pixels.

    Returns
    -------
    centres : (H', W') array
        The pixels whose circle fits in the image.
    samples : (points, H', W') array
        The samples around each.
    """
    border = int(np.ceil(radius))
    y, x = np.mgrid[border : image.shape[0] - border, border : image.shape[1] - border]
    angles = 2 * np.pi * np.arange(points) / points
    coordinates = [[y - radius * np.sin(angle), x + radius * np.cos(angle)] for angle in angles]
    samples = [ndimage.map_coordinates(image, yx, order=1, mode="nearest") for yx in coordinates]
    return image[y, x], np.array(samples)


def lbp_codes(image: Array) -> list[Array]:
    """Compute the LBP codes of three circles (Eqs. 4 and 5).

    Parameters
    ----------
    image : (H, W) array
        Grey levels.

    Returns
    -------
    list of 3 (H', W') int arrays
        The code maps for (P, R) = (8, 1), (16, 3) and (24, 5).
    """
    circles = [circle(normalised(image), P, R) for P, R in ((8, 1), (16, 3), (24, 5))]
    return [riu2(samples - centre >= -ZERO_TOLERANCE) for centre, samples in circles]


def lbp(image: Array) -> Array:
    """Compute the descriptor LBP riu2 (8, 1) + (16, 3) + (24, 5).

    Parameters
    ----------
    image : (H, W) array
        Grey levels.

    Returns
    -------
    (54,) float64 array
        Concatenated histograms.
    """
    return histograms(lbp_codes(image), [10, 18, 26])


def codes_of_38_bits(bits: Array) -> Array:
    """Encode each row of the bank as a sub-texton (Eq. 4); combine them in two groups (Fig. 6).

    Parameters
    ----------
    bits : (38, H, W) bool array
        One bit per filter and pixel.

    Returns
    -------
    (2, H, W) int array
        Codes from 0 to 1023.
    """
    *oriented, gaussian, laplacian = rows_of_the_bank(bits)
    sub_textons = [riu2(row) for row in oriented]
    groups = (*sub_textons[:3], laplacian[0]), (*sub_textons[3:], gaussian[0])
    return np.array([np.ravel_multi_index(group, (8, 8, 8, 2)) for group in groups])


def mr8_codes(image: Array) -> Array:
    """Encode the signs of the 38 filter responses.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.

    Returns
    -------
    (2, H - 48, W - 48) int array
        Codes from 0 to 1023.
    """
    return codes_of_38_bits(filter_responses(image) >= 0)  # Eq. 2


def binary_mr8(image: Array) -> Array:
    """Compute the descriptor Binary_MR8.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.

    Returns
    -------
    (2 × 1024,) float64 array
        Concatenated histograms.
    """
    return histograms(mr8_codes(image), [1024] * 2)


def fractal_codes(
    image: Array, *, max_radius: int = 5, measure: str | Callable = "positive_part"
) -> tuple[Array, Array]:
    """Encode the 38 fractal dimensions D, and the 38 lengths L, thresholded at their medians.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    max_radius : int
        The radius of the largest disc.
    measure : str or callable
        As in `apply_measure`.

    Returns
    -------
    tuple of two (2, H', W') int arrays
        The codes of D and of L, from 0 to 1023.
    """
    densities = apply_measure(filter_responses(image), measure)
    fits = np.array([power_law(density, max_radius) for density in densities])
    bits = fits >= np.median(fits, axis=(2, 3), keepdims=True)  # Eqs. 6 and 7
    return codes_of_38_bits(bits[:, 0]), codes_of_38_bits(bits[:, 1])


def binary_fractal(image: Array, **options: Any) -> tuple[Array, Array]:
    """Compute the descriptor Binary_Fractal.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    **options
        As in `fractal_codes`.

    Returns
    -------
    tuple of two (2 × 1024,) float64 arrays
        The concatenated histograms of D, and those of L.
    """
    D, L = fractal_codes(image, **options)
    return histograms(D, [1024] * 2), histograms(L, [1024] * 2)


def binary_fractal_d(image: Array, **options: Any) -> Array:
    """Compute the descriptor Binary_Fractal_D.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    **options
        As in `binary_fractal`.

    Returns
    -------
    (2 × 1024,) float64 array
        Concatenated histograms.
    """
    return binary_fractal(image, **options)[0]


def binary_fractal_l(image: Array, **options: Any) -> Array:
    """Compute the descriptor Binary_Fractal_L.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    **options
        As in `binary_fractal`.

    Returns
    -------
    (2 × 1024,) float64 array
        Concatenated histograms.
    """
    return binary_fractal(image, **options)[1]


#: The seven-bit patterns with at most two transitions (Eq. 11), in the order of their labels.
TABLE_1 = """
    0000001 0000010 0000100 0001000 0010000 0100000 1000000
    0000011 0000110 0001100 0011000 0110000 1100000 1000001
    0000111 0001110 0011100 0111000 1110000 1100001 1000011
    0001111 0011110 0111100 1111000 1110001 1100011 1000111
    0011111 0111110 1111100 1111001 1110011 1100111 1001111
    0111111 1111110 1111101 1111011 1110111 1101111 1011111
    0000000 1111111
""".split()  # noqa: SIM905


def list_uniform_patterns(bit_count: int) -> list[str]:
    """Extend `TABLE_1` to any number of bits.

    Parameters
    ----------
    bit_count : int
        The length of a pattern.

    Returns
    -------
    list of str
        Each run of ones in each rotation, then all zeros and all ones.
    """
    runs = [("1" * length).zfill(bit_count) for length in range(1, bit_count)]
    rotations = [run[shift:] + run[:shift] for run in runs for shift in range(bit_count)]
    return [*rotations, "0" * bit_count, "1" * bit_count]


def block_code(left: list[int], centre: list[int], right: list[int]) -> int:
    """Encode a block of three lines of P bits (Eqs. 10 to 13).

    Parameters
    ----------
    left : list of P int
        The bits of the first line.
    centre : list of P int
        The bits of the middle line.
    right : list of P int
        The bits of the last line.

    Returns
    -------
    int
        A code from 0 to 404, if P is 7.
    """
    pattern = "".join(map(str, centre[::-1]))  # Eq. 10: the first bit is the least significant.
    table = list_uniform_patterns(len(centre))
    ST_c = table.index(pattern) if pattern in table else len(table)  # Eq. 11
    ST_l = (sum(left) >= sum(centre)) + (sum(left) > sum(centre))  # Eq. 12
    ST_r = (sum(right) >= sum(centre)) + (sum(right) > sum(centre))  # Eq. 13
    return 9 * ST_c + 3 * ST_l + ST_r


def joint_codes(image: Array, *, patch_size: int = 7) -> Array:
    """Binarise each patch, and encode its blocks: six, for 7 × 7 (Fig. 8).

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    patch_size : int
        The odd width P of a patch.

    Returns
    -------
    (P - 1, H - P + 1, W - P + 1) int array
        Codes from 0 to 404, if P is 7.
    """
    patches = sliding_window_view(normalised(image), (patch_size, patch_size))
    centre = patch_size // 2
    starts = range(0, patch_size - 2, 2)
    codes = np.empty((patch_size - 1, *patches.shape[:2]), int)
    for y, x in np.ndindex(patches.shape[:2]):
        bits = (patches[y, x] >= patches[y, x, centre, centre]).astype(int)  # Eq. 8
        bits[centre, centre] = patches[y, x, centre, centre] >= -ZERO_TOLERANCE  # Eq. 9: mean 0.
        blocks = [lines[start : start + 3] for lines in (bits.T, bits) for start in starts]
        codes[:, y, x] = [block_code(*block.tolist()) for block in blocks]
    return codes


def binary_joint(image: Array, *, patch_size: int = 7) -> Array:
    """Compute the descriptor Binary_Joint.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    patch_size : int
        The odd width P of a patch.

    Returns
    -------
    (n_features,) float64 array
        Concatenated histograms: 6 × 405, if P is 7.
    """
    maps = joint_codes(image, patch_size=patch_size)
    bin_count = 9 * (len(list_uniform_patterns(patch_size)) + 1)
    return histograms(maps, [bin_count] * len(maps))


# Guo et al.: the statistical textons


def weber(vectors: Array) -> Array:
    """Normalise contrast by Weber's law.

    Parameters
    ----------
    vectors : (..., d) array
        Feature vectors.

    Returns
    -------
    (..., d) float array
        Each vector, scaled to the length log(1 + length / 0.03).
    """
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors * np.log1p(length / WEBER_CONSTANT) / np.where(length > 0, length, 1)


def mr8_vectors(image: Array, *, pixel_features: Callable | None = None) -> Array:
    """Describe each pixel by the maximum response in each row of the bank.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    pixel_features : callable, optional
        From the normalised image to (H', W', d) responses, which replace the bank's.

    Returns
    -------
    (H', W', d) float64 array
        Contrast-normalised feature vectors.
    """
    if pixel_features is not None:
        return weber(pixel_features(normalised(image)))
    return weber(np.dstack([row.max(axis=0) for row in rows_of_the_bank(filter_responses(image))]))


def joint_vectors(image: Array, *, patch_size: int = 7) -> Array:
    """Describe each pixel by its patch, in row-major order (Fig. 3).

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    patch_size : int
        The odd width P of a patch.

    Returns
    -------
    (H - P + 1, W - P + 1, P²) float64 array
        Contrast-normalised feature vectors.
    """
    patches = sliding_window_view(normalised(image), (patch_size, patch_size))
    return weber(patches.reshape(*patches.shape[:2], -1))


def fractal_vectors(
    image: Array,
    *,
    max_radius: int = 5,
    measure: str | Callable = "magnitude",
    pixel_features: Callable | None = None,
) -> Array:
    """Describe each pixel by the power law (Eq. 1) of each row's maximum measure.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    max_radius : int
        The radius of the largest disc.
    measure : str or callable
        As in `apply_measure`.
    pixel_features : callable, optional
        From the normalised image to (H', W', d) responses, which replace the bank's.

    Returns
    -------
    (2, H', W', d) float64 array
        The feature vectors of D, and those of L.
    """
    if pixel_features is None:
        rows = rows_of_the_bank(filter_responses(image))
    else:
        rows = [response[None] for response in np.moveaxis(pixel_features(normalised(image)), 2, 0)]
    densities = [apply_measure(row, measure).max(axis=0) for row in rows]
    return np.stack([power_law(density, max_radius) for density in densities], axis=3)


def nearest_texton(vectors: Array, textons: Array) -> Array:
    """Find the texton nearest to each vector, by Euclidean distance.

    Parameters
    ----------
    vectors : (n, d) array
        Feature vectors.
    textons : (K, d) array
        The texton dictionary.

    Returns
    -------
    (n,) int array
        Texton indices. The lowest index wins a tie.
    """
    textons = np.asarray(textons, float)
    return np.array([((textons - vector) ** 2).sum(axis=1).argmin() for vector in vectors])


def k_means(vectors: Array, count: int, rng: np.random.Generator, rounds: int = 25) -> Array:
    """Cluster one class's vectors by Lloyd's algorithm. A dictionary joins all classes' centres.

    Parameters
    ----------
    vectors : (n, d) array
        Feature vectors.
    count : int
        The number of clusters.
    rng : numpy.random.Generator
        Selects the initial centres.
    rounds : int
        The number of iterations.

    Returns
    -------
    (count, d) float64 array
        The cluster centres, which are the textons.
    """
    textons = vectors[rng.choice(len(vectors), count, replace=False)].astype(float)
    for _ in range(rounds):
        labels = nearest_texton(vectors, textons)
        for label in np.unique(labels):
            textons[label] = vectors[labels == label].mean(axis=0, dtype=float)
    return textons


def texton_histogram(vectors: Array, textons: Array) -> Array:
    """Compute the fraction of pixels that are nearest to each texton.

    Parameters
    ----------
    vectors : (H, W, d) array
        One feature vector per pixel.
    textons : (K, d) array
        The texton dictionary.

    Returns
    -------
    (K,) float64 array
        The texton histogram.
    """
    labels = nearest_texton(vectors.reshape(-1, vectors.shape[2]), textons)
    return histograms([labels], [len(textons)])


def statistical_mr8(image: Array, textons: Array, **options: Any) -> Array:
    """Compute the descriptor Statistical_MR8.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    textons : (K, d) array
        The texton dictionary.
    **options
        As in `mr8_vectors`.

    Returns
    -------
    (K,) float64 array
        The texton histogram.
    """
    return texton_histogram(mr8_vectors(image, **options), textons)


def statistical_joint(image: Array, textons: Array, **options: Any) -> Array:
    """Compute the descriptor Statistical_Joint.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    textons : (K, d) array
        The texton dictionary.
    **options
        As in `joint_vectors`.

    Returns
    -------
    (K,) float64 array
        The texton histogram.
    """
    return texton_histogram(joint_vectors(image, **options), textons)


def statistical_fractal_d(image: Array, textons: Array, **options: Any) -> Array:
    """Compute the descriptor Statistical_Fractal_D.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    textons : (K, d) array
        The texton dictionary.
    **options
        As in `fractal_vectors`.

    Returns
    -------
    (K,) float64 array
        The texton histogram.
    """
    return texton_histogram(fractal_vectors(image, **options)[0], textons)


def statistical_fractal_l(image: Array, textons: Array, **options: Any) -> Array:
    """Compute the descriptor Statistical_Fractal_L.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    textons : (K, d) array
        The texton dictionary.
    **options
        As in `fractal_vectors`.

    Returns
    -------
    (K,) float64 array
        The texton histogram.
    """
    return texton_histogram(fractal_vectors(image, **options)[1], textons)


# Southam and Harvey, section 3: sieves


def area_opening(image: Array, scale: int, connectivity: int = 1) -> Array:
    """Keep, at each threshold, the connected components of more than `scale` pixels.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    scale : int
        The size of the largest extremum to remove, in pixels.
    connectivity : {1, 2}
        1 for 4 neighbours per pixel, and 2 for 8.

    Returns
    -------
    (H, W) array of the image's dtype
        The opened image.
    """
    neighbours = ndimage.generate_binary_structure(image.ndim, connectivity)
    result = np.full_like(image, image.min())
    for level in np.unique(image):
        components = ndimage.label(image >= level, neighbours)[0]
        areas = np.bincount(components.ravel())[components]
        result[(components > 0) & (areas > scale)] = level
    return result


def sieve(image: Array, scales: Sequence[int], kind: str = "m", connectivity: int = 1) -> Array:
    """Remove the extrema of 1 pixel, then of 2, and so on (Southam and Harvey's Fig. 3).

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    scales : sequence of int
        Sizes of extrema, in pixels.
    kind : {"m", "n", "open", "close"}
        The extrema to remove, as in `textonlib.sieve`.
    connectivity : {1, 2}
        1 for 4 neighbours per pixel, and 2 for 8.

    Returns
    -------
    (len(scales), H, W) array of the image's dtype
        The image at each scale.
    """
    stages = [image.astype(float)]
    for scale in range(1, max(scales) + 1):
        stage = stages[-1]
        for sign in {"open": [1], "close": [-1], "m": [1, -1], "n": [-1, 1]}[kind]:
            stage = sign * area_opening(sign * stage, scale, connectivity)
        stages.append(stage)
    return np.array([stages[scale] for scale in scales], image.dtype)


def pattern_spectrum(
    image: Array, scales: Sequence[int], kind: str = "open", connectivity: int = 1
) -> Array:
    """Sum the volumes of the granules that the sieve removes.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    scales : sequence of int
        Increasing areas, in pixels.
    kind : {"m", "n", "open", "close"}
        The extrema to remove, as in `textonlib.sieve`.
    connectivity : {1, 2}
        1 for 4 neighbours per pixel, and 2 for 8.

    Returns
    -------
    (len(scales),) float64 array
        The volume removed between each scale and the previous one.
    """
    stages = sieve(image, range(max(scales) + 1), kind, connectivity)
    volumes = [np.abs(granules).sum() for granules in channels(image, stages)]
    return np.diff(np.cumsum(volumes)[list(scales)], prepend=0)


def recursive_median(line: Array, scale: int) -> Array:
    """Replace each value in turn by the median of 2 `scale` + 1 values, half already replaced.

    Parameters
    ----------
    line : (N,) array
        A signal.
    scale : int
        The size of the largest extremum to remove, in pixels.

    Returns
    -------
    (N,) array of the signal's dtype
        The filtered signal.
    """
    padded = [line[0]] * scale + list(line) + [line[-1]] * scale
    for i in range(scale, scale + len(line)):
        padded[i] = sorted(padded[i - scale : i + scale + 1])[scale]
    return np.array(padded[scale:-scale])


def scan_lines(shape: tuple[int, ...], angle: float) -> list[Array]:
    """Partition an image into parallel digital lines.

    Parameters
    ----------
    shape : (int, int)
        The image's height and width.
    angle : float
        Degrees anticlockwise from the x axis.

    Returns
    -------
    list of 1-D int arrays
        The flat indices of each line's pixels, in scan order.
    """
    y, x = np.indices(shape).reshape(2, -1)
    dx, dy = np.round([np.cos(np.radians(angle)), -np.sin(np.radians(angle))], 12)
    is_steep = abs(dy) > abs(dx)
    labels = x - np.floor(y * (dx / dy) + 0.5) if is_steep else y - np.floor(x * (dy / dx) + 0.5)
    order = np.argsort(x * dx + y * dy)
    return [order[labels[order] == label] for label in np.unique(labels)]


def sieve_1d(image: Array, scales: Sequence[int], angle: float = 0) -> Array:
    """Sieve a signal, or each line of an image, by recursive medians of width 3, 5, 7, ...

    Parameters
    ----------
    image : (H, W) or (N,) array
        An image or a signal.
    scales : sequence of int
        Sizes of extrema, in pixels.
    angle : float
        Degrees anticlockwise from the x axis.

    Returns
    -------
    (len(scales), H, W) or (len(scales), N) array of the image's dtype
        The image at each scale.
    """
    stages = np.array([image.ravel()] * (max(scales) + 1))
    for line in scan_lines(np.atleast_2d(image).shape, angle):
        for scale in range(1, len(stages)):
            stages[scale, line] = recursive_median(stages[scale - 1, line], scale)
    return stages[list(scales)].reshape(-1, *image.shape)


# Southam and Harvey, section 4: granulometries


def disc(radius: int) -> Element:
    """Return a disc-shaped structuring element.

    Parameters
    ----------
    radius : int
        The radius in pixels.

    Returns
    -------
    list of (int, int)
        The (row, column) offset of each pixel.
    """
    offsets = range(-radius, radius + 1)
    return [(y, x) for y, x in product(offsets, offsets) if y * y + x * x <= radius * radius]


def square(side: int) -> Element:
    """Return a square structuring element.

    Parameters
    ----------
    side : int
        The height and the width, in pixels.

    Returns
    -------
    list of (int, int)
        The (row, column) offset of each pixel.
    """
    return list(product(range(side), range(side)))


def line(length: int, angle: float) -> Element:
    """Return a digital line, with one pixel per row if it is steep, and otherwise per column.

    Parameters
    ----------
    length : int
        The number of pixels.
    angle : float
        Degrees anticlockwise from the x axis.

    Returns
    -------
    list of (int, int)
        The (row, column) offset of each pixel.
    """
    dx, dy = np.round([np.cos(np.radians(angle)), -np.sin(np.radians(angle))], 12)
    if abs(dy) > abs(dx):
        return [(y, int(np.floor(y * (dx / dy) + 0.5))) for y in range(length)]
    return [(int(np.floor(x * (dy / dx) + 0.5)), x) for x in range(length)]


def opening(image: Array, element: Element) -> Array:
    """Erode and then dilate an image. The element may extend beyond the border.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    element : sequence of (int, int)
        A structuring element.

    Returns
    -------
    (H, W) array of the image's dtype
        The opened image.
    """
    margin = 2 * int(np.ptp(element))
    padded = np.pad(image, margin, constant_values=image.max())  # Never the minimum.
    eroded = np.min([np.roll(padded, (-y, -x), (0, 1)) for y, x in element], axis=0)
    opened = np.max([np.roll(eroded, (y, x), (0, 1)) for y, x in element], axis=0)
    return opened[margin:, margin:][: image.shape[0], : image.shape[1]]


def granulometry(image: Array, elements: Sequence[Element], kind: str = "open") -> Array:
    """Open or close the original image by each element. A sieve instead filters sequentially.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    elements : sequence of Element
        Structuring elements.
    kind : {"open", "close"}
        The morphological operation.

    Returns
    -------
    (len(elements), H, W) array of the image's dtype
        The filtered images.
    """
    sign = {"open": 1.0, "close": -1.0}[kind]
    return np.array([sign * opening(sign * image, element) for element in elements], image.dtype)


# Southam and Harvey, section 4: the six morphological descriptors

SCALES = (1, 2, 5, 13, 30)
ANGLES = (30, -30, 60, -60, 90, -90)
OPERATIONS = ("open", "close")


def channels(image: Array, sieved: Array) -> Array:
    """Compute the difference between each scale and the next.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    sieved : (n, H, W) array
        The image at increasing scales.

    Returns
    -------
    (n, H, W) float64 array
        The channels.
    """
    return -np.diff(np.array([image, *sieved], float), axis=0)


def channel_moments(image: Array, sieved: Array) -> Array:
    """Compute the moments of each channel's magnitude.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    sieved : (n, H, W) array
        The image at increasing scales.

    Returns
    -------
    (n, 3) float64 array
        The mean, the standard deviation and the skewness.
    """
    magnitudes = np.abs(channels(image, sieved)).reshape(len(sieved), -1)
    skewness = [stats.skew(values) if np.ptp(values) else 0 for values in magnitudes]
    return np.column_stack([magnitudes.mean(axis=1), magnitudes.std(axis=1), skewness])


def cascade_moments(image: Array, stacks: Iterable[Array]) -> Array:
    """Concatenate the channel moments of several cascades.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    stacks : iterable of (n, H, W) arrays
        The image at increasing scales, for each cascade.

    Returns
    -------
    (3 × channel_count,) float64 array
        Means and standard deviations are divided by the image's standard deviation.
    """
    std = image.std(dtype=float) or 1
    moments = np.concatenate([channel_moments(image, stack) for stack in stacks])
    return (moments / (std, std, 1)).ravel()


def sieve_2d(image: Array) -> Array:
    """Compute the 2D sieve descriptor.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.

    Returns
    -------
    (15,) float64 array
        Channel moments.
    """
    return cascade_moments(image, [sieve(image, SCALES, "m")])


def sieve_oc(image: Array) -> Array:
    """Compute the oc-sieve descriptor, from an opening sieve and a closing sieve.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.

    Returns
    -------
    (30,) float64 array
        Channel moments.
    """
    return cascade_moments(image, [sieve(image, SCALES, kind) for kind in OPERATIONS])


def sieve_1d_features(image: Array) -> Array:
    """Compute the 1D sieve descriptor, which is named "sieve_1d".

    Parameters
    ----------
    image : (H, W) array
        Grey levels.

    Returns
    -------
    (90,) float64 array
        Channel moments.
    """
    return cascade_moments(image, [sieve_1d(image, SCALES, angle) for angle in ANGLES])


def gla(image: Array) -> Array:
    """Compute GLA, the granulometry by lines at several angles.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.

    Returns
    -------
    (90,) float64 array
        Channel moments.
    """
    series = [[line(scale + 1, angle) for scale in SCALES] for angle in ANGLES]
    return cascade_moments(image, [granulometry(image, lines) for lines in series])


def gds(image: Array) -> Array:
    """Compute GDS, the granulometry by discs and squares.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.

    Returns
    -------
    (42,) float64 array
        Channel moments.
    """
    discs = [disc(radius) for radius in (1, 2, 3)]
    squares = [square(side) for side in (1, 2, 4, 5)]
    cascades = product((discs, squares), OPERATIONS)
    return cascade_moments(image, [granulometry(image, shapes, kind) for shapes, kind in cascades])


def gdv(image: Array) -> Array:
    """Compute GDV, the granulometry by discs and vertical lines.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.

    Returns
    -------
    (48,) float64 array
        Channel moments.
    """
    discs = [disc(radius) for radius in (1, 2, 3)]
    lines = [line(scale + 1, 90) for scale in SCALES]
    cascades = product((discs, lines), OPERATIONS)
    return cascade_moments(image, [granulometry(image, shapes, kind) for shapes, kind in cascades])


# Southam and Harvey, sections 4 and 5: the other baselines, and the classifier


def lbp_256(image: Array) -> Array:
    """Compute 3 × 3 LBP, with one bit for each neighbour that is at least the centre.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.

    Returns
    -------
    (256,) float64 array
        The histogram of the patterns.
    """
    patches = sliding_window_view(image, (3, 3)).reshape(-1, 9)
    bits = np.delete(patches >= patches[:, [4]], 4, axis=1)
    return histograms([bits @ 2 ** np.arange(8)], [256])


def cooccurrence(image: Array) -> Array:
    """Compute statistics of the symmetric co-occurrence matrices p(i, j).

    Parameters
    ----------
    image : (H, W) array
        Grey levels.

    Returns
    -------
    (12,) float64 array
        Energy, inertia, entropy and homogeneity, at 0°, 90° and 45°.
    """
    # Round to mean 128 and standard deviation 20, as in Outex. The 1e-9 rounds ties upwards.
    grey = np.clip(np.floor(128.5 + 20 * normalised(image) + 1e-9), 0, 255).astype(int)
    pairs = (grey[:, :-1], grey[:, 1:]), (grey[1:], grey[:-1]), (grey[1:, :-1], grey[:-1, 1:])
    i, j = np.indices((256, 256))
    features = []
    for first, second in pairs:
        p = histograms([256 * first + second], [256 * 256]).reshape(256, 256)
        p = (p + p.T) / 2
        inertia = np.sum((i - j) ** 2 * p)
        homogeneity = np.sum(p / (1 + (i - j) ** 2))
        features += [np.sum(p**2), inertia, stats.entropy(p.ravel()), homogeneity]
    return np.array(features)


#: Kingsbury's low-pass and high-pass filters for level 1, and the low-pass filter of later levels.
NEAR_SYMMETRIC = np.array([-1, 5, 12, 5, -1]) / 20, np.array([3, -15, -73, 170, -73, -15, 3]) / 280
QUARTER_SHIFT = np.array([
    0.0511304052838, -0.0139753702469, -0.1098360516660, 0.2638395610589, 0.7666284677930,
    0.5636557101271, 0.0008736226952, -0.1002312195075, -0.0016896812725, -0.0061818818921,
])  # fmt: skip


def dual_tree_filter(band: Array, level: int, high: bool) -> Array:
    """Filter along the columns. Even rows belong to one tree, and odd rows to the other.

    Parameters
    ----------
    band : (H, W) float array
        A subband, or the image.
    level : int
        The level of the transform, from 1.
    high : bool
        Apply the high-pass filter instead of the low-pass filter.

    Returns
    -------
    (H', W) float64 array
        The filtered band. After level 1, it is decimated by 2.
    """
    if level == 1:
        padded = np.pad(band, ((0, len(band) % 2), (0, 0)), "edge")
        return ndimage.convolve1d(padded, NEAR_SYMMETRIC[high], axis=0)
    padded = np.pad(band, ((len(band) % 4 // 2,) * 2, (0, 0)), "edge")
    windows = sliding_window_view(np.pad(padded, ((8, 8), (0, 0)), "symmetric"), 20, axis=0)[::4]
    even = windows[..., 0::2]
    odd = windows[..., 1::2]
    taps = QUARTER_SHIFT * (-1) ** np.arange(1, 11) if high else QUARTER_SHIFT
    trees = (odd @ taps, even @ taps[::-1]) if high else (even @ taps, odd @ taps[::-1])
    return np.stack(trees, axis=1).reshape(-1, band.shape[1])


def dtcwt(image: Array) -> Array:
    """Compute the packet form of the dual-tree complex wavelet transform.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.

    Returns
    -------
    (336,) float64 array
        The mean and standard deviation of the magnitudes of 8 + 32 + 128 complex bands.
    """
    bands = [normalised(image)]
    features = []
    for level in 1, 2, 3:
        bands = [
            dual_tree_filter(dual_tree_filter(band, level, high_y).T, level, high_x)
            for band, high_x, high_y in product(bands, (False, True), (False, True))
        ]
        for band in bands:
            a, b, c, d = (band[y::2, x::2] for y, x in np.ndindex(2, 2))  # The four trees.
            for magnitude in np.hypot(a - d, b + c) / 2**0.5, np.hypot(a + d, b - c) / 2**0.5:
                features += [magnitude.mean(), magnitude.std()]
    return np.array(features)


def pca_neighbours(
    train: Array, labels: Array, test: Array, k: int = 1, components: int | None = None
) -> Array:
    """Standardise, project by PCA, and classify by a vote of the `k` nearest neighbours.

    Parameters
    ----------
    train : (n, d) array
        Training features.
    labels : (n,) array
        Training labels.
    test : (m, d) array
        Test features.
    k : int
        The number of neighbours.
    components : int, optional
        The number of principal components; by default, all.

    Returns
    -------
    (m,) array
        Predicted labels. The class with the nearest neighbour wins a tie.
    """
    mean = train.mean(axis=0)
    std = np.where(np.ptp(train, axis=0), train.std(axis=0), 1)
    axes = np.linalg.svd((train - mean) / std).Vh[:components].T
    train = (train - mean) / std @ axes
    test = (test - mean) / std @ axes
    neighbours = [list(labels[np.linalg.norm(train - row, axis=1).argsort()[:k]]) for row in test]
    return np.array([max(votes, key=votes.count) for votes in neighbours])


def mcnemar(first: Array, second: Array) -> float:
    """Compare two classifiers by McNemar's test.

    Parameters
    ----------
    first : (n,) bool array
        Whether the first method classifies each image correctly.
    second : (n,) bool array
        The same for the second method.

    Returns
    -------
    float
        The χ² statistic, with continuity correction.
    """
    wins = np.sum(first & ~second)
    losses = np.sum(second & ~first)
    return max(abs(wins - losses) - 1, 0) ** 2 / max(wins + losses, 1)


# Beyond the papers: other variants of LBP, and the multiscale textons of `TextureClassifier`


def circle_codes(image: Array, points: int, radius: float, method: str = "uniform") -> Array:
    """Encode one circle around each pixel by one of scikit-image's LBP methods.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    points : int
        The number of samples on the circle.
    radius : float
        The radius in pixels.
    method : {"uniform", "nri_uniform", "default", "ror", "var"}
        The encoding. "uniform" is Eqs. 4 and 5.

    Returns
    -------
    (H', W') array
        Integer codes, or float64 variances for "var".
    """
    grey = np.asarray(image, float) if method == "var" else normalised(image)
    centre, samples = circle(grey, points, radius)
    bits = (samples - centre >= -ZERO_TOLERANCE).astype(int)
    weights = 2 ** np.arange(points)
    rotations = [np.tensordot(weights, np.roll(bits, shift, axis=0), 1) for shift in range(points)]
    ones = riu2(bits)
    arc_codes = 1 + (ones - 1) * points + np.argmin(rotations, axis=0)
    other_codes = points * (points - 1) + 1 + ones - points  # All ones, then non-uniform.
    return {
        "uniform": ones,
        "nri_uniform": np.select([ones == 0, ones >= points], [0, other_codes], arc_codes),
        "default": rotations[0],
        "ror": np.min(rotations, axis=0),
        "var": samples.var(axis=0),
    }[method]


def clbp_codes(image: Array, points: int = 24, radius: float = 3) -> Array:
    """Combine the codes of the differences' signs (S) and magnitudes (M) with the centre's sign.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    points : int
        The number of samples on the circle.
    radius : float
        The radius in pixels.

    Returns
    -------
    (H', W') int array
        Codes below 2 (points + 2)².
    """
    centre, samples = circle(normalised(image), points, radius)
    magnitudes = np.abs(samples - centre)
    S = riu2(samples - centre >= -ZERO_TOLERANCE)
    M = riu2(magnitudes - magnitudes.mean() >= -ZERO_TOLERANCE)
    return 2 * (points + 2) * S + 2 * M + (centre >= -ZERO_TOLERANCE)


def clbp(image: Array, points: int = 24, radius: float = 3) -> Array:
    """Compute the descriptor CLBP_S/M/C of Guo, Zhang and Zhang.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.
    points : int
        The number of samples on the circle.
    radius : float
        The radius in pixels.

    Returns
    -------
    (2 (points + 2)²,) float64 array
        The histogram of the codes.
    """
    return histograms([clbp_codes(image, points, radius)], [2 * (points + 2) ** 2])


def ring_codes(blur: Array, radius: int) -> Array:
    """Encode the signs (S) and magnitudes (M) of eight differences, and the centre's sign.

    Parameters
    ----------
    blur : (H, W) float array
        A normalised, blurred image.
    radius : int
        The radius in pixels.

    Returns
    -------
    (H, W) int array
        Codes from 0 to 199.
    """
    y, x = np.indices(blur.shape)
    angles = np.arange(8) * np.pi / 4
    coordinates = [[y + radius * np.sin(angle), x + radius * np.cos(angle)] for angle in angles]
    samples = [ndimage.map_coordinates(blur, yx, order=1, mode="reflect") for yx in coordinates]
    magnitudes = np.abs(samples - blur)
    S = riu2(samples - blur >= -ZERO_TOLERANCE)
    M = riu2(magnitudes >= magnitudes.mean())
    return 20 * S + 2 * M + (blur >= 0)


def local_shape(blur: Array, sigma: float) -> tuple[Array, Array, Array]:
    """Classify each pixel by its first and second derivatives.

    Parameters
    ----------
    blur : (H, W) float array
        A normalised, blurred image.
    sigma : float
        The scale by which derivatives are normalised, in pixels.

    Returns
    -------
    shape : (H, W) int array
        From 0 to 5: slope, light blob, light line, saddle, dark line or dark blob.
    gradient_angle : (H, W) float64 array
        The direction of the gradient, in radians.
    curvature_angle : (H, W) float64 array
        Twice the direction of the principal curvature, in radians.
    """

    def compute_derivative(y_order: int, x_order: int) -> Array:
        stencils = np.array([[0, 1, 0], [-0.5, 0, 0.5], [1, -2, 1]])
        weights = np.outer(stencils[y_order], stencils[x_order]) * sigma ** (y_order + x_order)
        return ndimage.correlate(blur, weights)

    gradient = compute_derivative(0, 1) + 1j * compute_derivative(1, 0)
    laplacian = compute_derivative(0, 2) + compute_derivative(2, 0)
    anisotropy = compute_derivative(0, 2) - compute_derivative(2, 0) + 2j * compute_derivative(1, 1)
    saddle = np.abs(anisotropy)
    light_line = (saddle - laplacian) / 2**0.5
    dark_line = (saddle + laplacian) / 2**0.5
    scores = [2 * np.abs(gradient), -laplacian, light_line, saddle, dark_line, laplacian]
    return np.argmax(scores, axis=0), np.angle(gradient), np.angle(anisotropy)


def multiscale_codes(image: Array) -> Array:
    """Encode four rings, and the shapes and relative angles at three pairs of adjacent scales.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.

    Returns
    -------
    (7, H, W) int array
        Four maps with 200 codes, then three with 576.
    """
    sigmas = (0.7, 1.4, 2.8, 5.6)
    blurs = [normalised(image)]
    for step in np.sqrt(np.diff(np.square(sigmas), prepend=0)):
        blurs.append(ndimage.gaussian_filter(blurs[-1], step, radius=int(np.ceil(3 * step))))
    maps = list(map(ring_codes, blurs, (1, 2, 4, 8)))
    for fine, coarse in pairwise(map(local_shape, blurs[1:], sigmas)):
        gradients = np.digitize(np.cos(fine[1] - coarse[1]), (0, 0.7, 0.95))
        curvatures = np.digitize(np.cos(fine[2] - coarse[2]), (-0.5, 0.3, 0.8))
        maps.append(144 * gradients + 36 * curvatures + 6 * fine[0] + coarse[0])
    return np.array(maps)


def multiscale(image: Array) -> Array:
    """Compute the multiscale texton descriptor.

    Parameters
    ----------
    image : (H, W) array
        Grey levels.

    Returns
    -------
    (4 × 200 + 3 × 576,) float64 array
        Concatenated histograms.
    """
    return histograms(multiscale_codes(image), [200] * 4 + [576] * 3)
