"""A thin structure's skeleton as branches between ends and junctions.

Every rule here is relative to the structure's own width, so that its size does not matter.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from monai_superunet.analysis.thinning import neighbour_steps, thin

# A side branch is a bump in the wall unless it reaches this many radii from its junction.
_SPUR = 2.5
# Junctions closer than this many times the sum of their radii are one, as at a crossing.
_CROSSING = 1.3

Branch = list[int]


@dataclass(frozen=True)
class Skeleton:
    """Lengths are in the unit of the pixel's size.

    Attributes:
        points: (n, 2), the centres of the skeleton's pixels.
        radii: from each point to the structure's edge.
        branches: the points of each, in order. A ring ends at its first point.
        free: (branches, 2), whether each one's first and last point is an end and no junction.
        closed: whether each returns to the junction that it left.
        branch_points: junctions where three or more branches meet.
    """

    points: np.ndarray
    radii: np.ndarray
    branches: list[Branch]
    free: np.ndarray
    closed: np.ndarray
    branch_points: int


def find_skeleton(structure: np.ndarray, spacing: np.ndarray) -> Skeleton:
    """`structure` is boolean and not empty, and its border must be empty."""
    width = structure.shape[1]
    pixels, outline = thin(structure)
    points = np.stack(np.divmod(pixels, width), axis=1) * spacing
    radii = _radii(structure, outline, points, spacing)
    # On the finest lines a ragged pixel or two would be many radii, so those go by the mean.
    scales = np.maximum(radii, mean_radius(structure) * np.sqrt(spacing.prod()))
    branches = _trace(pixels, width)
    while len(kept := _without_spurs(branches, points, radii, scales)) < len(branches):
        branches = _joined(kept)
    if not branches:
        return Skeleton(points, radii, [], np.zeros((0, 2), bool), np.zeros(0, bool), 0)

    ends = _ends(branches)
    free = np.bincount(ends.ravel())[ends] == 1
    links = ~free.any(axis=1) & (_lengths(branches, points) < _CROSSING * scales[ends].sum(axis=1))
    graph = coo_matrix((np.ones(links.sum()), tuple(ends[links].T)), shape=(len(points),) * 2)
    junctions = connected_components(graph, directed=False)[1][ends]
    meeting = np.bincount(junctions[~links].ravel())
    closed = junctions[:, 0] == junctions[:, 1]
    return Skeleton(points, radii, branches, free, closed, int((meeting >= 3).sum()))


def mean_radius(structure: np.ndarray) -> float:
    """Area over perimeter, in pixels, which for a long band is half its width."""
    faces = int(np.count_nonzero(structure[1:] != structure[:-1]))
    faces += int(np.count_nonzero(structure[:, 1:] != structure[:, :-1]))
    return float(np.count_nonzero(structure) / (max(faces, 1) * np.pi / 4))


def _radii(
    structure: np.ndarray, outline: np.ndarray, points: np.ndarray, spacing: np.ndarray
) -> np.ndarray:
    """A search among the edge's pixels; a distance transform would visit the background too."""
    width, flat = structure.shape[1], structure.ravel()
    faces = []
    for step, half in ((1, (0, 0.5)), (-1, (0, -0.5)), (width, (0.5, 0)), (-width, (-0.5, 0))):
        faces.append(np.stack(np.divmod(outline[~flat[outline + step]], width), axis=1) + half)
    edge = KDTree(np.concatenate(faces) * spacing, 32, balanced_tree=False, compact_nodes=False)
    return edge.query(points)[0]


def _trace(pixels: np.ndarray, width: int) -> list[Branch]:
    around = pixels[:, None] + neighbour_steps(width)
    index = np.searchsorted(pixels, around).clip(max=len(pixels) - 1)
    linked = pixels[index] == around
    # A diagonal that two straight steps also make would turn every corner into a junction.
    linked[:, 1::2] &= ~linked[:, ::2] & ~np.roll(linked[:, ::2], -1, axis=1)
    degrees = linked.sum(axis=1)
    neighbours, starts = index[linked].tolist(), [0, *np.cumsum(degrees).tolist()]
    # Within a branch, the next point is the sum of the two neighbours less the last point.
    sums, plain = (index * linked).sum(axis=1).tolist(), (degrees == 2).tolist()
    seen = [False] * len(pixels)
    branches = []
    for start in np.argsort(degrees == 2, kind="stable").tolist():  # rings come last
        if seen[start]:
            continue
        seen[start] = True
        for point in neighbours[starts[start] : starts[start + 1]]:
            if seen[point]:
                continue
            branch = [start, point]
            while plain[point] and not seen[point]:
                seen[point] = True
                point = sums[point] - branch[-2]
                branch.append(point)
            branches.append(branch)
    return branches


def _without_spurs(
    branches: list[Branch], points: np.ndarray, radii: np.ndarray, scales: np.ndarray
) -> list[Branch]:
    if not branches:
        return branches
    ends = _ends(branches)
    free = np.bincount(ends.ravel())[ends] == 1
    tips, roots = np.where(free[:, :1], ends, ends[:, ::-1]).T
    reach = np.linalg.norm(points[tips] - points[roots], axis=1) + radii[tips]
    spurs = (free.sum(axis=1) == 1) & (reach < _SPUR * scales[roots])
    return [branch for branch, spur in zip(branches, spurs, strict=True) if not spur]


def _joined(branches: list[Branch]) -> list[Branch]:
    """With branches joined wherever exactly two meet."""
    degrees = Counter(end for branch in branches for end in (branch[0], branch[-1]))
    meeting = defaultdict(list)
    for number, branch in enumerate(branches):
        for end in (branch[0], branch[-1]):
            if degrees[end] == 2:
                meeting[end].append(number)
    used, joined = set(), []
    for number, branch in enumerate(branches):
        if number in used:
            continue
        used.add(number)
        for _ in range(2):
            branch = branch[::-1]
            while onward := [n for n in meeting.get(branch[-1], ()) if n not in used]:
                used.add(onward[0])
                more = branches[onward[0]]
                branch += more[1:] if more[0] == branch[-1] else more[-2::-1]
        joined.append(branch)
    return joined


def _ends(branches: list[Branch]) -> np.ndarray:
    return np.array([(branch[0], branch[-1]) for branch in branches])


def _lengths(branches: list[Branch], points: np.ndarray) -> np.ndarray:
    path = points[np.fromiter(chain.from_iterable(branches), int)]
    travelled = np.cumsum(np.linalg.norm(np.diff(path, axis=0, prepend=path[:1]), axis=1))
    counts = np.array([len(branch) for branch in branches])
    return travelled[counts.cumsum() - 1] - travelled[counts.cumsum() - counts]
