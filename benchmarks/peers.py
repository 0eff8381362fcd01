"""The fastest baselines. Every `prepare_` function returns the function to time.

Setup that does not depend on the pixel values is excluded from the timing.
"""

from itertools import pairwise

import cv2
import numpy as np
from scipy import fft
from skimage.feature import local_binary_pattern

import textonlib as tl
from textonlib.extensions.multiscale import BIN_COUNTS, RADII, SIGMAS
from textonlib.textons.joint import get_sub_texton_labels
from textonlib.textons.lbp import CIRCLES

cv2.setNumThreads(1)


def prepare_numpy_joint(image):
    labels = 9 * get_sub_texton_labels().astype(np.uint16)
    height, width = np.subtract(image.shape, 6)

    def run():
        centre = image[3:-3, 3:-3]
        planes = [image[y : y + height, x : x + width] >= centre for y, x in np.ndindex(7, 7)]
        planes[24] = centre >= image.mean()
        bits = np.reshape(planes, (7, 7, height, width)).view(np.uint8)
        counts = []
        for lines in bits.swapaxes(0, 1), bits:
            bit_counts = lines.sum(axis=1, dtype=np.int8)
            for line in 1, 3, 5:
                pattern = sum(lines[line, i] << i for i in range(7))
                adjacent_codes = (
                    3 * np.sign(bit_counts[line - 1] - bit_counts[line])
                    + np.sign(bit_counts[line + 1] - bit_counts[line])
                    + 4
                )
                counts.append(
                    np.bincount((labels[pattern] + adjacent_codes.view("u1")).ravel(), None, 405)
                )
        return np.concatenate(counts) / centre.size

    return run


def prepare_skimage_lbp(image, circles=CIRCLES, method="uniform"):
    return lambda: [
        local_binary_pattern(image, points, radius, method) for points, radius in circles
    ]


def _encode_clbp(padded, points, radius):
    """Return the CLBP codes of a float32 plane, with OpenCV's bilinear sampling."""
    centre = padded[radius:-radius, radius:-radius]
    height, width = centre.shape
    differences = np.empty((points, *centre.shape), np.float32)
    for point, angle in enumerate(2 * np.pi * np.arange(points) / points):
        x, y = radius * np.round([np.cos(angle), -np.sin(angle)], 9)
        middle = (padded.shape[1] - 1) / 2 + x, (padded.shape[0] - 1) / 2 + y
        np.subtract(
            cv2.getRectSubPix(padded, (width, height), middle), centre, out=differences[point]
        )

    def encode_riu2(bits):
        transition_counts = (bits[1:] != bits[:-1]).view(np.uint8).sum(axis=0, dtype=np.uint8)
        bit_counts = bits.view(np.uint8).sum(axis=0, dtype=np.uint8)
        return np.maximum(bit_counts, (transition_counts > 2) * np.uint8(points + 1)).astype(
            np.uint16
        )

    signs = encode_riu2(differences >= 0)
    magnitudes = np.abs(differences, out=differences)
    return (
        2 * (points + 2) * signs + 2 * encode_riu2(magnitudes >= magnitudes.mean()) + (centre >= 0)
    )


def _standardise_image(image):
    mean, std = (value.item() for value in cv2.meanStdDev(image))
    return (image.astype(np.float32) - mean) / std


def _compute_histogram(codes, bins):
    return np.bincount(codes.ravel(), minlength=bins) / codes.size


def prepare_opencv_clbp(image):
    return lambda: _compute_histogram(_encode_clbp(_standardise_image(image), 24, 3), 2 * 26**2)


def prepare_opencv_multiscale(image):
    border = cv2.BORDER_REFLECT

    def quantise_ratio(value, unit, thresholds):
        return sum((value >= unit * threshold).view(np.uint8) for threshold in thresholds)

    def classify_shapes(blur, sigma):
        orders = (1, 0), (0, 1), (2, 0), (0, 2), (1, 1)
        dx, dy, xx, yy, xy = (
            cv2.Sobel(blur, -1, *order, ksize=1, borderType=border) for order in orders
        )
        axial = xx - yy
        diagonal = xy / 2
        laplacian = xx + yy
        slope = cv2.magnitude(dx, dy)
        anisotropy = cv2.magnitude(axial, diagonal)
        magnitude = np.abs(laplacian)
        curvature = np.maximum(
            np.maximum(magnitude, anisotropy), (magnitude + anisotropy) * 0.5**0.5
        )
        shape = 1 + quantise_ratio(
            laplacian, anisotropy, (-1 - 2**0.5, 1 - 2**0.5, 2**0.5 - 1, 2**0.5 + 1)
        )
        return shape * (slope < curvature * sigma), (dx, dy, slope), (axial, diagonal, anisotropy)

    def quantise_angle(fine, coarse, cosines):
        return quantise_ratio(
            fine[0] * coarse[0] + fine[1] * coarse[1], fine[2] * coarse[2], cosines
        )

    def run():
        blurs = [_standardise_image(image)]
        maps = []
        for octave, (radius, sigma) in enumerate(zip(RADII, SIGMAS, strict=True)):
            maps.append(
                _encode_clbp(cv2.copyMakeBorder(blurs[-1], *[radius] * 4, border), 8, radius)
            )
            blur_sigma = sigma * (0.75**0.5 if octave else 1)
            kernel_size = 2 * int(np.ceil(3 * blur_sigma)) + 1
            blurs.append(
                cv2.GaussianBlur(
                    blurs[-1], (kernel_size, kernel_size), blur_sigma, borderType=border
                )
            )
        for fine, coarse in pairwise(map(classify_shapes, blurs[1:], SIGMAS)):
            angles = 4 * quantise_angle(fine[1], coarse[1], (0, 0.7, 0.95))
            angles += quantise_angle(fine[2], coarse[2], (-0.5, 0.3, 0.8))
            maps.append(angles * np.uint16(36) + 6 * fine[0] + coarse[0])
        return np.concatenate(list(map(_compute_histogram, maps, BIN_COUNTS)))

    return run


def _prepare_responses(image_shape, dtype):
    shape = [fft.next_fast_len(length, real=True) for length in image_shape]
    spectra = [fft.rfft2(weights.astype(dtype), shape) for weights in tl.filter_bank()]

    def iterate_responses(image):
        spectrum = fft.rfft2(image.astype(dtype, copy=False), shape)
        for filter_spectrum in spectra:
            yield fft.irfft2(spectrum * filter_spectrum, shape)[
                48 : image.shape[0], 48 : image.shape[1]
            ]

    return iterate_responses


def prepare_scipy_convolutions(image, dtype=np.float32):
    iterate_responses = _prepare_responses(image.shape, dtype)
    return lambda: sum(1 for _ in iterate_responses(image))


def prepare_scipy_filter_bank(image, mode="valid", planes=range(38)):
    """Standardise, filter, and keep the maximum of the responses that share an output plane."""
    radius = 0 if mode == "valid" else 24
    shape = np.add(image.shape, 2 * radius)
    iterate_responses = _prepare_responses(shape, np.float32)

    def run():
        pixels = _standardise_image(image)
        if radius:
            pixels = cv2.copyMakeBorder(pixels, *[radius] * 4, cv2.BORDER_REFLECT)
        out = np.empty((planes[-1] + 1, *shape - 48), np.float32)
        for index, response in enumerate(iterate_responses(pixels)):
            plane = planes[index]
            if index and plane == planes[index - 1]:
                np.maximum(out[plane], response, out=out[plane])
            else:
                out[plane] = response
        return out

    return run


def prepare_scipy_opencv_fractal(image):
    iterate_responses = _prepare_responses(image.shape, np.float32)
    radii = np.arange(1, 6)
    discs = [
        np.float32(np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius)
        for radius in radii
    ]
    fit = np.linalg.pinv(np.column_stack([np.log(radii), np.ones(5)])).astype(np.float32)

    def run():
        for plane in iterate_responses(image):
            measure = np.maximum(plane, 0)
            masses = np.array([cv2.filter2D(measure, -1, disc)[5:-5, 5:-5] for disc in discs])
            for values in fit @ np.log(np.maximum(masses, 1e-6)).reshape(5, -1):
                np.greater_equal(values, np.partition(values, len(values) // 2)[len(values) // 2])

    return run
