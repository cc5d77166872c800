"""Finds the image that each label file belongs to, and never guesses between two."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

from monai_superunet.data import naming
from monai_superunet.errors import InputError
from monai_superunet.io.files import exists, find_scans, stem

Place = tuple[str, ...]


@dataclass
class Claims:
    """The label files of each image, those of no image, and those that could be of several."""

    of: dict[Path, list[Path]] = field(default_factory=dict)
    spare: list[Path] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def hits(pattern: str, folder: Path, *, anywhere: bool = False) -> list[Path]:
    """The files and folders that `pattern` names in `folder`, here, or anywhere under `folder`."""
    pattern = os.path.expanduser(pattern)  # noqa: PTH111 (a Path would drop a closing slash)
    tries = [(folder, pattern), (Path(), pattern)] + [(folder, f"**/{pattern}")] * anywhere
    for base, text in tries:
        if exists(base / text):
            return [base / text]
        if found := glob.glob(text, root_dir=base, recursive=True):  # noqa: PTH207
            return sorted(base / name for name in found)
    return []


def expand(pattern: str, folder: Path, *, anywhere: bool = False) -> list[Path]:
    """The scans that a file, folder or pattern names, looked for in `folder` and then here."""
    named = hits(pattern, folder, anywhere=anywhere)
    if found := {file for hit in named for file in (find_scans(hit) if hit.is_dir() else [hit])}:
        return sorted(found)
    raise InputError(f"No images match '{pattern}'.")


def match(
    images: Sequence[Path], labels: Sequence[Path], *, spare_labels: bool = False
) -> tuple[dict[Path, Path], list[str]]:
    """Each image's one label, and the problems met. `spare_labels` allows labels with no image."""
    claims = claim(images, labels, spare_labels=spare_labels)
    problems = claims.problems + [f"{f}: no image found." for f in claims.spare if not spare_labels]
    problems += [several_labels(image, own) for image, own in claims.of.items() if len(own) > 1]
    return {image: own[0] for image, own in claims.of.items()}, problems


def several_labels(image: Path, labels: Sequence[object]) -> str:
    more = f", and {len(labels) - 2} more" if len(labels) > 2 else ""
    return f"{image}: has several labels, {labels[0]} and {labels[1]}{more}."


def claim(images: Sequence[Path], labels: Sequence[Path], *, spare_labels: bool = False) -> Claims:
    """Give each label to the image of its name or else, if it has a standard name, its folder."""
    index, places, standard = _Images(images), _places(labels), _standard_folders(labels)
    by_name: dict[Path, list[Path]] = defaultdict(list)
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    problems, unsettled = [], set()
    for label in labels:
        named = index.named_like(label, places[label])
        owners = named or index.in_folder_of(label, label.parent in standard)
        if len(owners) == 1:
            (by_name if named else by_folder)[owners[0]].append(label)
        elif owners:
            problems.append(f"{label}: could be the label of {owners[0]} or {owners[1]}.")
            unsettled.add(label)
    for image, own in by_name.items():
        if spare_labels and len(own) > 1:
            # Labels of other cases, such as a_2 beside a, only look like further labels.
            core = naming.bare_name(stem(image))
            own[:] = [file for file in own if naming.bare_name(stem(file)) == core] or own
    owned = dict(by_folder) | dict(by_name)
    used = unsettled.union(*owned.values())
    return Claims(owned, [label for label in labels if label not in used], problems)


def labels_among(files: Sequence[Path], folder: Path) -> list[Path]:
    """The labels in a folder that may hold their images too."""
    return named_labels(files, folder) or unnamed_labels(files, folder) or list(files)


def named_labels(files: Sequence[Path], folder: Path) -> list[Path]:
    """The files that are called labels by their folders, or else by their own names."""
    return [file for file in files if naming.role(file, folder) == "label"] or [
        file for file in files if naming.is_label_name(stem(file))
    ]


def unnamed_labels(files: Sequence[Path], folder: Path) -> list[Path]:
    """Files that lie as labels do: a_x beside a, or in several folders beside the images' own."""
    stems = {(file.parent, stem(file)) for file in files}
    suffixed = [
        file
        for file in files
        if any((file.parent, name) in stems for name in naming.shorter_names(stem(file))[1:])
    ]
    homes = {file.parent for file in files if naming.role(file, folder) == "image"}
    beside = {home.parent for home in homes if naming.folder_role(home.name)}
    others = [f for f in files if f.parent not in homes and f.parent.parent in beside]
    return others if len({file.parent.name for file in others}) > 1 else suffixed


class _Images:
    """Images by every name and place through which a label may point to them."""

    def __init__(self, images: Sequence[Path]) -> None:
        self.by: dict[tuple[object, ...], list[Path]] = defaultdict(list)
        places = _places(images)
        for image, relative in zip(images, naming.relative_paths(images), strict=True):
            name, bare = stem(image), naming.bare_name(stem(image))
            keys: set[tuple[object, ...]] = {("exact", name.casefold()), ("bare", bare)}
            keys |= {("words", naming.without_roles(name)), ("placed", bare, places[image])}
            keys |= {("mentions", text) for text in (*_spans(name), *places[image])}
            folders = (image.absolute(), *image.absolute().parents)[: len(relative.parts)]
            keys |= {("inside", folder) for folder in folders if not _is_generic(folder.name)}
            for key in keys:
                self.by[key].append(image)

    def named_like(self, label: Path, place: Place) -> list[Path]:
        whole = stem(label).casefold()
        keys = [("exact", whole), ("bare", naming.bare_name(whole))]
        # Outputs carry their folders in their names where stems would clash: p1/seg is p1_image.
        paths = ("_".join([*label.parent.parts[-count:], stem(label)]) for count in (1, 2, 3))
        keys += [("words", words) for words in map(naming.without_roles, paths) if words]
        keys += [(kind, n) for n in naming.shorter_names(whole)[1:] for kind in ("exact", "bare")]
        owners = next((self.by[key] for key in keys if key in self.by), [])
        if len(owners) < 2:
            return owners
        # A label may lie one folder deeper than its image, in that of its structure.
        places = [place, *combinations(place, max(len(place) - 1, 0))]
        nearby = (("placed", naming.bare_name(stem(owners[0])), own) for own in places)
        return next((self.by[key] for key in nearby if key in self.by), owners)

    def in_folder_of(self, label: Path, standard: bool) -> list[Path]:
        folders = [f for f in label.absolute().parents[:3] if not _is_generic(f.name)]
        keys: list[tuple[object, ...]] = [("bare", folder.name.casefold()) for folder in folders]
        if standard:
            keys += [("inside", folder) for folder in folders]
            keys += [("mentions", folder.name.casefold()) for folder in folders]
        owners = next((self.by[key] for key in keys if key in self.by), [])
        if not owners or len(owners) > 8:
            return []
        # slice2 is not the label of slice1, even if they are alone in a folder.
        own, spans = naming.bare_name(own_name(label)), set(_spans(stem(owners[0])))
        numbered = own not in spans and _unnumbered(own) in set(map(_unnumbered, spans))
        return [] if numbered else owners


def _standard_folders(labels: Sequence[Path]) -> set[Path]:
    """The folders whose labels are named as in other folders, such as s1/liver and s2/liver."""
    counts = Counter(map(own_name, labels))
    return {label.parent for label in labels if counts[own_name(label)] > 1}


def own_name(label: Path) -> str:
    """The stem without a folder's name at its start."""
    name = stem(label).casefold()
    for folder in label.parent.parts[-2:]:
        name = re.sub(rf"^{re.escape(folder.casefold())}[ _.-]+", "", name)
    return name


def _spans(name: str) -> Iterator[str]:
    """Every run of whole words in `name`."""
    words = list(re.finditer(r"[^ _.-]+", name))
    for n, first in enumerate(words):
        yield from (name[first.start() : last.end()].casefold() for last in words[n:])


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _is_generic(folder: str) -> bool:
    return not naming.without_roles(folder) or naming.is_only_part(folder)


def _places(files: Sequence[Path]) -> dict[Path, Place]:
    """Where each file lies among its kind, apart from the words for images and labels."""
    return {
        file: tuple(
            naming.named_part(name) or name.casefold()
            for name in relative.parent.parts
            if naming.named_part(name) or not naming.folder_role(name)
        )
        for file, relative in zip(files, naming.relative_paths(files), strict=True)
    }
