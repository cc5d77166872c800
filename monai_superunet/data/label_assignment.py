"""Gives each image its label, of whatever kind: a mask, several masks or an annotation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from monai_superunet.data import naming
from monai_superunet.data.annotation_files import (
    claim_annotations,
    is_annotation_file,
)
from monai_superunet.data.label_sources import LabelSource, StructureFiles
from monai_superunet.data.pairing import (
    Claims,
    claim,
    several_labels,
)
from monai_superunet.data.structures import are_distinct, are_structures, structure_names
from monai_superunet.errors import InputError
from monai_superunet.io.files import stem


@dataclass
class FoundLabels:
    """The label of each image that has one, the labels of no image, and the problems met."""

    label_of: dict[Path, LabelSource] = field(default_factory=dict)
    spare: list[LabelSource] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def assign_labels(
    images: Sequence[Path], groups: Sequence[Sequence[Path]], *, spare_labels: bool = False
) -> FoundLabels:
    """Pair `images` with the label files in `groups`, one group for each `--labels`."""
    files = list(dict.fromkeys(file for group in groups for file in group))
    annotations = {file for file in files if is_annotation_file(file)}
    claims = claim(images, [f for f in files if f not in annotations], spare_labels=spare_labels)
    if structures := _as_structures(images, claims, groups):
        if not annotations:
            return structures
        raise InputError(f"{min(annotations)} cannot be combined with a mask for each structure.")
    owned, spare, problems = claim_annotations(images, sorted(annotations))
    for image, own in claims.of.items():
        owned.setdefault(image, []).extend(own)
    problems += [several_labels(image, own) for image, own in owned.items() if len(own) > 1]
    label_of = {image: own[0] for image, own in owned.items()}
    return FoundLabels(label_of, [*claims.spare, *spare], claims.problems + problems)


def _as_structures(
    images: Sequence[Path], claims: Claims, groups: Sequence[Sequence[Path]]
) -> FoundLabels | None:
    several = any(len(own) > 1 for own in claims.of.values())
    if not claims.of or not (several or len(groups) > 1):
        return None
    names = structure_names(claims.of)
    order: tuple[str, ...] = ()
    if len(groups) > 1:
        # The user has said that these are structures, so any name will do.
        names = {file: name or file.parent.name for file, name in names.items()}
        given = [[names[file] for file in group if file in names] for group in groups]
        order = tuple(dict.fromkeys(name for own in given for name in sorted(own)))
        one_each = all(len(set(own)) == 1 for own in given) and len(order) > 1
        unnamed = any(not naming.without_roles(name) or naming.is_only_part(name) for name in order)
        if not are_distinct(claims.of, names) or not (several or (one_each and not unnamed)):
            return None
    elif not are_structures(claims.of, names) or _could_be_channels(claims):
        return None

    def gathered(files: Sequence[Path]) -> StructureFiles:
        ranked = sorted(files, key=lambda f: (order.index(names[f]) if order else 0, names[f]))
        return StructureFiles(tuple((names[file], file) for file in ranked), order)

    found = FoundLabels({image: gathered(own) for image, own in claims.of.items()})
    # Where masks are filed by structure, an image without any has none of the structures. Where
    # they are filed by case, it has not been labelled.
    if len({file.parent for file in names}) <= 3 * len(set(names.values())) and not any(
        name == stem(file) for file, name in names.items()
    ):
        found.label_of |= {image: gathered([]) for image in images if image not in claims.of}
    found.spare, found.problems = _spare_cases(claims), claims.problems
    return found


def _could_be_channels(claims: Claims) -> bool:
    """Whether nothing but a suffix sets the files apart from their images, as with a_dapi."""
    return all(
        file.parent == image.parent and not naming.is_label_name(stem(file))
        for image, own in claims.of.items()
        for file in own
    )


def _spare_cases(claims: Claims) -> list[LabelSource]:
    """Structure files that belong to no image, gathered by case so that each is counted once."""
    # As many words name a spare file's case as an image shares with its own labels.
    image, (label, *_) = next(iter(claims.of.items()))
    count = len(set(naming.shorter_names(stem(image))) & set(naming.shorter_names(stem(label))))
    cases: dict[object, list[tuple[str, Path]]] = defaultdict(list)
    for file in claims.spare:
        case = naming.shorter_names(stem(file))[-count:][0] if count else file.parent
        cases[case].append((stem(file), file))
    return [StructureFiles(tuple(own)) for own in cases.values()]
