"""Finds images that are nearly the same, such as neighbouring frames of a video.

Images of one kind always look alike: every fundus photograph is a bright disc. So two images count
as the same only if they are far closer than the dataset's images usually are, in one of two ways:
their coarse shading is all but equal, or their fine detail agrees once a small shift is allowed.
Their labels must agree as well.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from scipy import fft, ndimage
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import minimum_spanning_tree
from torch.nn.functional import interpolate

from monai_superunet.io.scan import Scan

_SHAPES = {2: (64, 64), 3: (24, 24, 24)}
_SHAPE_OF_LENGTH = {int(np.prod(shape)): shape for shape in _SHAPES.values()}
# The most that two copies may differ, as a share of the usual difference between two images.
_SHADING_LIMIT = 0.01
_DETAIL_LIMIT = 0.3
_LABEL_OVERLAP = 0.85  # Dice
_LEAST_TEXTURE = 0.4  # as a share of the image
_BUCKET_SIZE, _PASSES = 256, 3


def thumbnail(scan: Scan) -> bytes:
    """The image in grey, shrunk to a few thousand values and stretched over 0 to 255."""
    small = _shrunk(np.add.reduce([_sampled(channel) for channel in scan.values]))
    stretched = (small - small.min()) / (np.ptp(small) or 1)
    return np.rint(255 * stretched).astype(np.uint8).tobytes()


def label_thumbnail(classes: np.ndarray) -> bytes:
    """How much of each of a thumbnail's pixels is labelled, from 0 to 255."""
    return np.rint(255 * _shrunk(_sampled(classes).clip(0, 1))).astype(np.uint8).tobytes()


@lru_cache(maxsize=1)  # the planner and the run split the same cases
def near_duplicates(
    thumbnails: tuple[bytes, ...], labels: tuple[bytes, ...] = ()
) -> list[tuple[int, int]]:
    """Pairs of indices, enough of them to connect each set of near-identical images."""
    # Blank images say nothing, and sorting makes the result independent of the files' order.
    order = sorted((i for i, t in enumerate(thumbnails) if any(t)), key=thumbnails.__getitem__)
    if len(order) < 3:
        return []
    images = [_pixels(thumbnails[index]) for index in order]
    shading = np.stack([_shading(image) for image in images])
    spectra = np.stack([_spectrum(image) for image in images])
    spectra = np.stack([_unit(spectrum) for spectrum in spectra - spectra.mean(axis=0)])

    random = np.random.default_rng(0)
    sample = [random.choice(len(images), 2, replace=False) for _ in range(64)]
    # The upper quartile is between unrelated images even if the data is only two videos.
    usual_shading = np.quantile([1 - shading[a] @ shading[b] for a, b in sample], 0.75)
    usual_detail = np.quantile([_align(images[a], images[b])[0] for a, b in sample], 0.75)

    sets, pairs = DisjointSet(range(len(images))), []
    for a, b in sorted({*_neighbours(shading, random), *_neighbours(spectra, random)}):
        if sets.connected(a, b):
            continue
        difference, shift = _align(images[a], images[b])
        alike = (
            1 - shading[a] @ shading[b] < _SHADING_LIMIT * usual_shading
            or difference < _DETAIL_LIMIT * usual_detail
        )
        if alike and (not labels or _labels_agree(labels[order[a]], labels[order[b]], shift)):
            sets.merge(a, b)
            pairs.append((order[a], order[b]))
    return pairs


def _sampled(values: np.ndarray) -> np.ndarray:
    """Six values or more along each side of a thumbnail's pixel, which is enough for its mean."""
    shape = _SHAPES[values.ndim]
    steps = (max(1, side // (6 * small)) for side, small in zip(values.shape, shape, strict=True))
    return values[tuple(slice(None, None, step) for step in steps)].astype(np.float32)


def _shrunk(values: np.ndarray) -> np.ndarray:
    batch = torch.from_numpy(values)[None, None]
    return interpolate(batch, _SHAPES[values.ndim], mode="area").numpy()


def _shading(image: np.ndarray) -> np.ndarray:
    blurred = ndimage.gaussian_filter(image.astype(np.float32), 2)
    return _unit(blurred[(slice(2, None, 4),) * image.ndim].ravel())


def _spectrum(image: np.ndarray) -> np.ndarray:
    """The strength of the detail's longer waves, which a shift leaves as it is."""
    reach = len(image) // 6
    waves = [np.arange(-reach, reach + 1)] * (image.ndim - 1) + [np.arange(reach + 1)]
    return np.abs(fft.rfftn(_detail(image))[np.ix_(*waves)]).ravel()


def _align(one: np.ndarray, other: np.ndarray) -> tuple[float, tuple[int, ...]]:
    """One minus the correlation of the images' detail at the best small shift, and that shift."""
    details = _detail(one), _detail(other)
    # On a plain ground, as in a phantom, the same shape in another place is another case.
    textured = np.mean(ndimage.morphological_gradient(one, 3) > 0) > _LEAST_TEXTURE
    reach = len(one) // 10 if textured else 0
    spectrum = fft.rfftn(details[0]) * fft.rfftn(details[1]).conj()
    shifts = np.ix_(*[np.arange(-reach, reach + 1)] * one.ndim)
    agreement = fft.irfftn(spectrum, one.shape)[shifts]
    best = np.unravel_index(agreement.argmax(), agreement.shape)
    return 1 - float(agreement[best]), tuple(int(index) - reach for index in best)


def _labels_agree(one: bytes, other: bytes, shift: tuple[int, ...]) -> bool:
    if not one or not other or not (any(one) or any(other)):
        return True
    a, b = (ndimage.gaussian_filter(_pixels(own).astype(np.float32), 1) for own in (one, other))
    overlap = np.vdot(a, np.roll(b, shift, range(b.ndim)))
    return bool(2 * overlap >= _LABEL_OVERLAP * (np.vdot(a, a) + np.vdot(b, b)))


def _pixels(thumbnail: bytes) -> np.ndarray:
    return np.frombuffer(thumbnail, np.uint8).reshape(_SHAPE_OF_LENGTH[len(thumbnail)])


def _detail(image: np.ndarray) -> np.ndarray:
    """Detail at even contrast, so that a strong border counts no more than faint texture."""
    smooth = ndimage.gaussian_filter(image.astype(np.float32), 0.8)
    detail = smooth - ndimage.uniform_filter(smooth, 5)
    return _unit(detail / np.sqrt(ndimage.uniform_filter(detail**2, 5) + 0.25))


def _unit(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean()
    return centred / (np.linalg.norm(centred) or 1)


def _neighbours(vectors: np.ndarray, random: np.random.Generator) -> Iterator[tuple[int, int]]:
    """Pairs worth comparing, a few for each image: comparing all would take quadratic time."""
    for _ in range(_PASSES if len(vectors) > _BUCKET_SIZE else 1):
        for bucket in _buckets(vectors, np.arange(len(vectors)), random):
            distances = 2 - vectors[bucket] @ vectors[bucket].T  # above 0, which means no edge
            for a, b in zip(*minimum_spanning_tree(distances).nonzero(), strict=True):
                yield min(bucket[a], bucket[b]), max(bucket[a], bucket[b])


def _buckets(
    vectors: np.ndarray, members: np.ndarray, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """The leaves of a random projection tree, in which close vectors tend to stay together."""
    if len(members) <= _BUCKET_SIZE:
        yield members
        return
    one, other = vectors[random.choice(members, 2, replace=False)]
    ranked = members[np.argsort(vectors[members] @ (one - other), kind="stable")]
    for half in np.array_split(ranked, 2):
        yield from _buckets(vectors, half, random)
