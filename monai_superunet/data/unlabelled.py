"""Images with no label, which a teacher can label."""

import re
from collections.abc import Sequence
from pathlib import Path

from monai_superunet.data import naming
from monai_superunet.data.cases import Case
from monai_superunet.data.channels import Channels
from monai_superunet.io.files import stem

_FOLDER = re.compile(r"(images?[ _-]?)?un[ _-]?labell?ed([ _-]?images?)?", re.I)
_IDRID = re.compile(r"IDRiD_(\d\d)(?:_(MA|HE|EX|SE|OD))?", re.I)
_LAST_IDRID_IN_TRAINING = 54


def in_unlabelled_folders(files: Sequence[Path], folder: Path) -> list[Path]:
    return [f for f in files if any(map(_FOLDER.fullmatch, f.relative_to(folder).parent.parts))]


def unlabelled_cases(
    files: Sequence[Path], others: Sequence[Case], channels: Channels | None
) -> list[Case]:
    """A case for each image, or each set of `channels`, named apart from `others`."""
    sources = channels.find(files)[0] if channels and files else [None] * len(files)
    paths = [own.case for own in sources if own] or list(files)
    names = naming.distinct_names(paths, (case.name for case in others))
    return [
        Case(name, own.grid_file if own else path, None, name, channels=own)
        for name, path, own in zip(names, paths, sources, strict=True)
    ]


def idrid_for_vessels(files: Sequence[Path]) -> tuple[list[Case], list[Path]]:
    """IDRiD's training photographs, whose lesions are no vessels, and the files of other data."""
    found = {file: hit for file in files if (hit := _IDRID.fullmatch(stem(file)))}
    cases = []
    for image, hit in found.items():
        if image.suffix.lower() in (".jpg", ".jpeg") and int(hit[1]) <= _LAST_IDRID_IN_TRAINING:
            lesions = tuple(
                file
                for file, other in found.items()
                if other[1] == hit[1] and file != image and "disc" not in file.parent.name.lower()
            )
            name = stem(image)
            cases.append(Case(name, image, None, name, layout="idrid", known_background=lesions))
    return cases, [file for file in files if file not in found]
