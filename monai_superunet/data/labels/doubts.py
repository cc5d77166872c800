"""The patterns in a dataset's masks that leave two readings."""

from collections import Counter, defaultdict
from collections.abc import Collection

import numpy as np
from scipy import ndimage

from monai_superunet.data.labels.profiles import MaskValues, Tally
from monai_superunet.data.labels.values import (
    CLASS_NUMBERS_BELOW,
    WHITES,
    are_class_numbers,
    pixel_values,
    recode,
    shown_colours,
)
from monai_superunet.io.reader import read_scan

DOUBTS = ("edge levels", "ignore value", "inverted files", "numbered objects")
_EXAMINED_FILES = 8


def find_doubts(found: MaskValues) -> tuple[str, ...]:
    """Which of `DOUBTS` these masks raise, whatever the options say."""
    ground = dark_background(found) or {found.border() or 0}
    marks = found.present() - ground
    raised = (
        found.edge_levels,
        possible_ignore(found, marks) is not None,
        bool(inverted_files(found, ground)),
        are_numbered_objects(found, marks),
    )
    return tuple(doubt for doubt, holds in zip(DOUBTS, raised, strict=True) if holds)


def dark_background(found: MaskValues) -> set[float]:
    """Black, and any near-black that a two-tone file pairs with a far brighter grey."""
    present = found.present()
    pairs = [sorted(file.pixels) for file in found.files if len(file.pixels) == 2]
    darks = {low for low, high in pairs if 2 < low <= high / 8 and high <= 255}
    beside_others = {v for f in found.files if len(f.pixels) > 2 or 0 in f.pixels for v in f.pixels}
    return (darks - beside_others) | (present & {0})


def is_one_mark(found: MaskValues, marks: Collection[float]) -> bool:
    """Whether these values are one structure. 1 and white are, if no file has both."""
    if len(marks) <= 1:
        return True
    apart = all(len(file.pixels.keys() & set(marks)) <= 1 for file in found.files)
    # White that only ever fills whole files may mean "not labelled".
    drawn = {value for file in found.files if len(file.pixels) > 1 for value in file.pixels}
    return apart and set(marks) <= {1, *WHITES} and (1 not in marks or set(marks) <= drawn)


def possible_ignore(found: MaskValues, marks: Collection[float]) -> float | None:
    """A value that datasets often use for pixels to ignore, if it stands beside class numbers."""
    if is_one_mark(found, marks):
        return None
    if min(marks) < 0:
        return min(marks)
    *others, top = sorted(marks)
    if top not in WHITES or others[-1] == top - 1:
        return None
    return top if are_class_numbers(others) else None


def inverted_files(found: MaskValues, ground: Collection[float]) -> list[Tally]:
    """Two-tone pictures that are marked all round their border, where most others are clear."""
    if found.spatial_dims == 3 or any(len(file.pixels) > 2 for file in found.files):
        return []
    inverted = []
    for file in found.files:
        clear = sum(file.pixels.get(value, 0) for value in ground)
        if file.border.keys().isdisjoint(ground) and 0 < clear < sum(file.pixels.values()) / 2:
            inverted.append(file)
    usual = sum(file.border.keys() <= set(ground) for file in found.files)
    return inverted if usual >= len(found.files) / 2 else []


def are_numbered_objects(found: MaskValues, marks: Collection[float]) -> bool:
    """Whether the values could number the objects of each image, and not their classes."""
    if not 3 <= len(marks) <= 255:
        return len(marks) > 255
    sets = [own for file in found.files if (own := file.pixels.keys() & set(marks))]
    recurrences = Counter(value for own in sets for value in own)
    once = sum(count == 1 for count in recurrences.values())
    if len(sets) >= 3 and len(marks) >= 8 and once > len(marks) / 2:
        return True
    gapless = all(own == set(range(1, len(own) + 1)) for own in sets)
    varied = gapless and len(set(map(len, sets))) >= (2 if len(marks) >= 6 else 3)
    if not varied and len(marks) < 6:
        return False
    whole, apart, wandering = _layout(found, marks)
    if varied:
        return whole and (apart or len(marks) >= 6)
    # An organ keeps its place and its neighbours between images, and an object does not.
    counted = gapless or len(marks) >= CLASS_NUMBERS_BELOW
    signs = apart + (wandering and counted)
    return whole and signs >= (1 if len(marks) >= 12 else 2)


def _layout(found: MaskValues, marks: Collection[float]) -> tuple[bool, bool, bool]:
    """Whether a value is mostly one piece, touches no other, and moves about between files."""
    numbers = {value: number for number, value in enumerate(marks, 1)}
    whole, apart = [], []
    places = defaultdict(list)
    for file in sorted(found.files, key=lambda file: -len(file.pixels))[:_EXAMINED_FILES]:
        mask = read_scan(file.path)
        by_index = found.palette and mask.indices is not None
        values = mask.indices if by_index else pixel_values(mask, shown_colours(mask))
        objects = np.asarray(recode(np.asarray(values), numbers, 0)).T
        corners_too = np.ones((3,) * objects.ndim)
        for number, box in enumerate(ndimage.find_objects(objects), 1):
            if box is not None:
                around = objects[tuple(slice(max(s.start - 1, 0), s.stop + 1) for s in box)]
                own = around == number
                whole.append(ndimage.label(own, corners_too)[1] == 1)
                apart.append(not around[ndimage.binary_dilation(own) & ~own].any())
                middle = np.divide([(s.start + s.stop) / 2 for s in box], objects.shape)
                places[number, objects.ndim].append(middle[-2:])
    spreads = [np.std(own, axis=0, ddof=1) for own in places.values() if len(own) > 1]
    overall = np.std(np.concatenate(list(places.values())), axis=0)
    wandering = bool(spreads) and (np.mean(spreads, axis=0) > 0.7 * overall + 0.01).any()
    return bool(np.mean(whole) >= 0.9), bool(np.mean(apart) >= 0.5), bool(wandering)
