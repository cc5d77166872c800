"""Pairs images with labels by their folders and names, and never guesses between two."""

import glob
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from monai_superunet.data import naming
from monai_superunet.data.cases import Case, Part
from monai_superunet.errors import InputError, listing
from monai_superunet.io.files import find_scans, stem

_ADVICE = "Name them with --images and --labels, each a folder or a pattern such as '*_mask.png'."
Place = tuple[str, ...]


def pair_folder(folder: Path, images: str | None = None, labels: str | None = None) -> list[Case]:
    """The cases under `folder`. `images` and `labels` are folders or patterns that settle roles."""
    files = find_scans(folder) if images is None or labels is None else []
    if not files and images is None and labels is None:
        raise InputError(f"The folder '{folder}' holds no images.")
    image_files, label_files = _by_role(folder, files)
    if labels is not None:
        label_files = expand(labels, folder)
        image_files = image_files if len(image_files) < len(files) else files
    if images is not None:
        image_files = expand(images, folder)
        if labels is None:
            label_files = sorted(set(label_files or files) - set(image_files))
    image_files = sorted(set(image_files) - set(label_files))
    if not image_files or not label_files:
        raise InputError(f"Cannot tell the images from the labels in '{folder}'. {_ADVICE}")
    label_of, problems = match(image_files, label_files)
    parts = {image: _part(image, folder) for image in image_files}
    problems += [
        f"{image}: no label found."
        for image in image_files
        if image not in label_of and parts[image] != "test"
    ]
    if problems:
        raise listing(f"Cannot pair the images and labels in '{folder}'. {_ADVICE}", problems)
    names = naming.distinct_names(image_files)
    return [
        Case(name, image, label_of.get(image), _subject(name, image, folder), parts[image])
        for name, image in zip(names, image_files, strict=True)
    ]


def expand(pattern: str, folder: Path) -> list[Path]:
    """The scans that a file, folder or pattern names, looked for in `folder` and then here."""
    for base in (folder, Path()):
        named = [base / pattern] if (base / pattern).exists() else []
        hits = named or [base / hit for hit in glob.glob(pattern, root_dir=base, recursive=True)]  # noqa: PTH207
        found = [file for hit in hits for file in (find_scans(hit) if hit.is_dir() else [hit])]
        if found:
            return sorted(set(found))
    raise InputError(f"No images match '{pattern}'.")


def match(
    images: Sequence[Path], labels: Sequence[Path], *, spare_labels: bool = False
) -> tuple[dict[Path, Path], list[str]]:
    """Each image's label, and the problems met. `spare_labels` allows labels with no image."""
    exact: dict[str, list[Path]] = defaultdict(list)
    bare: dict[str, list[Path]] = defaultdict(list)
    for image in images:
        exact[stem(image).casefold()].append(image)
        bare[naming.bare_name(stem(image))].append(image)
    places = _places(images) | _places(labels)
    by_place: dict[tuple[str, Place], list[Path]] = defaultdict(list)
    for image in images:
        by_place[naming.bare_name(stem(image)), places[image]].append(image)

    claims: dict[Path, list[Path]] = defaultdict(list)
    problems = []
    for label in labels:
        whole, core = stem(label).casefold(), naming.bare_name(stem(label))
        tries = [(exact, whole), (bare, core)]
        tries += [(index, n) for n in naming.shorter_names(whole)[1:] for index in (exact, bare)]
        owners = next((index[name] for index, name in tries if name in index), [])
        if len(owners) > 1:
            owners = by_place.get((naming.bare_name(stem(owners[0])), places[label]), owners)
        if len(owners) == 1:
            claims[owners[0]].append(label)
        elif owners:
            problems.append(f"{label}: could be the label of {owners[0]} or {owners[1]}.")
        elif not spare_labels:
            problems.append(f"{label}: no image found.")
    for image, found in claims.items():
        if spare_labels and len(found) > 1:
            # Labels of other cases, such as a_2 beside a, only look like further labels.
            core = naming.bare_name(stem(image))
            found[:] = [file for file in found if naming.bare_name(stem(file)) == core] or found
        if len(found) > 1:
            problems.append(f"{image}: has several labels, {' and '.join(map(str, found))}.")
    return {image: found[0] for image, found in claims.items()}, problems


def labels_among(files: Sequence[Path], folder: Path) -> list[Path]:
    """The labels in a folder that may hold their images too."""
    return _by_role(folder, files)[1] or list(files)


def _by_role(folder: Path, files: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    roles = {file: _role(file, folder) for file in files}
    labels = {file for file in files if roles[file] == "label"}
    if not labels:
        labels = {file for file in files if naming.is_label_name(stem(file))}
    if not labels:
        stems = {(file.parent, stem(file)) for file in files}
        labels = {
            file
            for file in files
            if any((file.parent, name) in stems for name in naming.shorter_names(stem(file))[1:])
        }
    others = [file for file in files if file not in labels]
    named_images = [file for file in others if roles[file] == "image"]
    return named_images or others, sorted(labels)


def _role(file: Path, folder: Path) -> naming.Role | None:
    roles = map(naming.folder_role, reversed(_folders(file, folder)))
    return next((role for role in roles if role), None)


def _part(file: Path, folder: Path) -> Part | None:
    return next(filter(None, map(naming.named_part, _folders(file, folder))), None)


def _subject(name: str, image: Path, folder: Path) -> str:
    """A folder such as patient_07 or sub-07 names the subject; otherwise each case is one."""
    own = [
        part
        for part in _folders(image, folder)
        if any(word in part.lower() for word in ("patient", "subject", "sub-"))
        and any(letter.isdigit() for letter in part)
    ]
    return own[0] if own else name


def _folders(file: Path, folder: Path) -> tuple[str, ...]:
    inside = file != folder and file.is_relative_to(folder)
    return file.parent.relative_to(folder).parts if inside else ()


def _places(files: Sequence[Path]) -> dict[Path, Place]:
    """Where each file lies among its kind, apart from the words for images and labels."""
    if not files:
        return {}
    root = Path(os.path.commonpath([file.absolute().parent for file in files]))
    return {
        file: tuple(
            naming.named_part(name) or name.casefold()
            for name in file.absolute().parent.relative_to(root).parts
            if naming.named_part(name) or not naming.folder_role(name)
        )
        for file in files
    }
