"""Prints a label scheme, with each class's share of the pixels."""

from collections import Counter

import pandas as pd

from monai_superunet.data.labels.encoding import IGNORED
from monai_superunet.data.labels.inventory import Inventory
from monai_superunet.data.labels.profiles import MaskValues
from monai_superunet.data.labels.structure_classes import class_regions
from monai_superunet.data.labels.values import listed, shortened
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.utils.console import say
from monai_superunet.utils.tables import show_table


def describe(scheme: LabelScheme, inventory: Inventory, found: MaskValues, source: str) -> None:
    """`source` says where the scheme came from."""
    cases: list[Counter[int]] = []
    for file in found.files:
        cases.append(Counter())
        for value, count in file.pixels.items():
            cases[-1][scheme.masks.classes.get(value, scheme.masks.rest or 0)] += count
    overlap = 0
    for regions in class_regions(inventory, scheme.structures.by_key()):
        cases.append(Counter())
        for claims, count in regions.items():
            cases[-1][scheme.structures.winner(claims)] += count
            overlap += count * (len(claims - {IGNORED}) > 1)
    total = sum(case.total() for case in cases)
    names = dict(enumerate(scheme.names)) | ({IGNORED: "(ignored)"} if scheme.ignore_index else {})
    rows = [
        {
            "Class": name,
            "In the files": stands_for(scheme, number, found, inventory),
            "Pixels": _share(sum(case[number] for case in cases), total),
            "Cases": sum(case[number] > 0 for case in cases),
        }
        for number, name in names.items()
    ]
    say(f"Labels: {len(scheme.names)} classes, from {source}.")
    show_table(pd.DataFrame(rows))
    if found.smoothed:
        say("Smoothed or compressed edges are cut half way.")
    if overlap:
        order = ", ".join(scheme.names[number] for number in scheme.structures.order)
        say(
            f"Structures overlap in {overlap:,} pixels. There the later in this order wins: "
            f"{order}. List them in --classes for another order."
        )
    elif inventory.regions and len(scheme.names) > 2:
        say("No structures overlap.")
    left_out = [inventory.names[k] for k in inventory.names if not scheme.structures.by_key()[k]]
    if left_out:
        say(f"Left out: {shortened(left_out)}.")


def stands_for(scheme: LabelScheme, number: int, found: MaskValues, inventory: Inventory) -> str:
    """What stands for one class in the files."""
    if found.files and number == scheme.masks.rest:
        return "any other value"
    values = set(scheme.masks.values_of(number))
    parts = []
    if values and (found.files or (inventory.files and number <= 0)):
        index = "palette index " if found.palette else ""
        parts.append(index + listed(values & found.present() or values))
    if number:
        numbers = scheme.structures.by_key()
        parts += [name for key, name in inventory.names.items() if numbers.get(key) == number]
    return shortened(parts) or ("none" if number else "no structure")


def _share(count: int, total: int) -> str:
    share = 100 * count / max(total, 1)
    return f"{share:.1f}%" if share >= 0.95 or not count else f"{share:.2g}%"
