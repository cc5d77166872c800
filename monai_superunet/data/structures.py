"""Tells one mask file for each structure from several versions of one label."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from monai_superunet.data import naming
from monai_superunet.io.files import stem

# Names that say who drew a mask, which version it is, or that it is no label at all.
_NOT_A_STRUCTURE = re.compile(
    r"(^|_)((observer|obs|rater|reader|annotator|expert|grader|radiologist|doctor|user|author"
    r"|version|rev)_?\d*|v\d+|old|draft|corrected|copy|backup|auto|consensus|staple|majority"
    r"|preds?|predicted|predictions?|fov|overlays?|previews?|thumbnails?)($|_)"
    # Only as a whole name, for the sake of vertebrae_T1 and first_rib.
    r"|^(\d+(st|nd|rd|th)(ho)?|first|second|dr_\w+|new|final|t1(w|c|ce|gd)?|t2w?|flair|adc|dwi|ct"
    r"|pet|mri?|depth|[\d_]*|.)$",
    re.IGNORECASE,
)


def structure_names(claims: Mapping[Path, Sequence[Path]]) -> dict[Path, str]:
    """What sets each label file apart from the other labels of its image; it may be nothing."""
    files = [file for own in claims.values() for file in own]
    relative = dict(zip(files, naming.relative_paths(files), strict=True))
    homes = dict(zip(claims, naming.relative_paths(list(claims)), strict=True))
    users = Counter(
        name for own in claims.values() for name in {n for f in own for n in f.parent.parts}
    )
    names = {}
    for image, own in claims.items():
        for file in own:
            parts = relative[file].parent.parts
            of_case = [
                name for name in file.parent.parts if users[name] == 1 and name in stem(image)
            ]
            known = [stem(image), naming.bare_name(stem(image)), *homes[image].parts, *of_case]
            folders = [_tidy(n) for n in parts if n not in known and not naming.is_only_part(n)]
            rest = _after(stem(file), known)
            # In Haemorrhages/IDRiD_01_HE, the folder has the fuller name.
            choices = [*reversed(folders), _tidy(rest)]
            names[file] = next(filter(None, choices[::-1] if rest == stem(file) else choices), "")
    return names


def are_structures(claims: Mapping[Path, Sequence[Path]], names: Mapping[Path, str]) -> bool:
    """Whether `names` are those of structures, and not of observers, versions or single objects."""
    counts = Counter(names.values())
    recurring = sum(count for count in counts.values() if count > 1)
    return (
        are_distinct(claims, names)
        and not any(_NOT_A_STRUCTURE.search(name) for name in counts)
        and (len(claims) == 1 or 2 * recurring >= len(names))
    )


def are_distinct(claims: Mapping[Path, Sequence[Path]], names: Mapping[Path, str]) -> bool:
    return all(len({names[file] for file in own} - {""}) == len(own) for own in claims.values())


def _after(name: str, case_names: Sequence[str]) -> str:
    """`name` without the longest of `case_names` at either of its ends."""
    for own in sorted(filter(None, case_names), key=len, reverse=True):
        ends = rf"^{re.escape(own)}($|[ _.-]+)|[ _.-]+{re.escape(own)}$"
        if (rest := re.sub(ends, "", name, count=1, flags=re.IGNORECASE)) != name:
            return rest
    return name


def _tidy(name: str) -> str:
    """A class name from a folder's: "3. Hard Exudates masks" is Hard_Exudates."""
    words = re.findall(r"[^\W_]+", re.sub(r"^\d+\. ", "", name))
    return "_".join(word for word in words if naming.without_roles(word))
