"""Reads every label of a dataset once, and keeps what a scheme is settled from."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from monai_superunet.data.cases import Case
from monai_superunet.data.checks import for_each_case
from monai_superunet.data.label_sources import LabelSource, StructureFiles
from monai_superunet.data.labels.encoding import MaskEncoding, name_key
from monai_superunet.data.labels.profiles import MaskProfile, profile_mask
from monai_superunet.data.labels.sources import blaming, kind_of, read_structures
from monai_superunet.errors import InputError
from monai_superunet.io.reader import read_scan
from monai_superunet.io.scan import Scan

# How many pixels of a case lie in exactly each set of structures, named by `name_key`.
Regions = dict[frozenset[str], int]


@dataclass
class Inventory:
    """What the labels of some cases hold.

    Attributes:
        masks: of the cases whose label is one mask.
        regions: of the cases whose label is named structures.
        names: every structure's name, by its key, whether or not it was read.
        unread: the keys of the structures that were not wanted.
        files: by structure, the masks that hold only that one.
        order: the structures as the user listed their files.
        problems: a line for each label that could not be read.
    """

    masks: list[MaskProfile] = field(default_factory=list)
    regions: list[Regions] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)
    unread: set[str] = field(default_factory=set)
    files: dict[str, list[MaskProfile]] = field(default_factory=lambda: defaultdict(list))
    order: tuple[str, ...] = ()
    problems: list[str] = field(default_factory=list)

    def add(self, other: "Inventory") -> None:
        self.masks += other.masks
        self.regions += other.regions
        self.names |= other.names | self.names
        self.unread |= other.unread
        for name, profiles in other.files.items():
            self.files[name] += profiles
        self.order = self.order or other.order
        self.problems += other.problems


def take_inventory(
    cases: Sequence[Case],
    grid: Callable[[Case], Scan],
    wanted: Callable[[str], bool],
    encoding: MaskEncoding,
    task: str,
) -> Inventory:
    """Labels that cannot be read are noted and passed over, to be named with the other faults.

    Args:
        grid: gives the scan that a case's structures are drawn on.
        wanted: whether to read the structure of this name.
        encoding: of the files that hold one structure.
    """

    def inspect(case: Case) -> Inventory:
        if (label := case.label) is None:
            return Inventory()
        try:
            if isinstance(label, Path) and kind_of(label) == "mask":
                with blaming(label):
                    return Inventory([profile_mask(label, read_scan(label))])
            return _of_structures(label, grid(case), wanted, encoding)
        except InputError as error:
            return Inventory(problems=[str(error)])

    whole = Inventory()
    for part in for_each_case(cases, inspect, task):
        whole.add(part)
    return whole


def _of_structures(
    label: LabelSource, image: Scan, wanted: Callable[[str], bool], encoding: MaskEncoding
) -> Inventory:
    own = Inventory(order=label.order if isinstance(label, StructureFiles) else ())
    owners = {path: name for name, path in label.files} if isinstance(label, StructureFiles) else {}

    def note(name: str) -> bool:
        own.names.setdefault(name_key(name), name.strip())
        if not wanted(name):
            own.unread.add(name_key(name))
        return wanted(name)

    def decode(path: Path, mask: Scan) -> np.ndarray:
        own.files[owners[path]].append(profile_mask(path, mask))
        return encoding.decode(mask, 2)

    for name in own.order:
        note(name)
    # Each pixel holds the number of its set of structures, which serves any pick and order.
    sets: list[frozenset[str]] = [frozenset()]
    numbers = np.zeros(image.size[::-1], np.uint16).ravel()
    sizes = [numbers.size]
    for name, mask in read_structures(label, image, note, decode):
        places = np.flatnonzero(mask.T)
        before = numbers[places]
        counts = np.bincount(before)
        if len(sets) + np.count_nonzero(counts) > np.iinfo(numbers.dtype).max:
            numbers = numbers.astype(np.uint32)
        numbers[places] = (len(sets) - 1 + np.cumsum(counts > 0)).astype(numbers.dtype)[before]
        for number in np.flatnonzero(counts):
            sets.append(sets[number] | {name_key(name)})
            sizes.append(int(counts[number]))
            sizes[number] -= sizes[-1]
    regions: Regions = {}
    for names, size in zip(sets, sizes, strict=True):
        if size:
            regions[names] = regions.get(names, 0) + size
    own.regions.append(regions)
    return own
