"""Tells one mask file for each structure from several versions of one label."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from monai_superunet.data import naming
from monai_superunet.io.files import stem

# Names that say who drew a mask, which version it is, or that it is no label at all.
_NOT_A_STRUCTURE = re.compile(
    r"(^|_)(\d+(st|nd|rd|th)\w*|first|second|(observer|obs|rater|reader|annotator|expert|grader"
    r"|radiologist|doctor|user|author|v|version|rev)_?\d*|dr_\w+|old|new|final|draft|corrected|copy"
    r"|backup|auto|consensus|staple|majority|pred|preds|predicted|predictions?|fov|roi|overlays?"
    r"|previews?|thumbnails?|t1\w{0,2}|t2w?|flair|adc|dwi|ct|pet|mri?)($|_)|^[\d_]*$|^.$",
    re.IGNORECASE,
)


def structure_names(claims: Mapping[Path, Sequence[Path]]) -> dict[Path, str]:
    """What sets each label file apart from the other labels of its image; it may be nothing."""
    files = [file for own in claims.values() for file in own]
    relative = dict(zip(files, naming.relative_paths(files), strict=True))
    names = {}
    for image, own in claims.items():
        known = [stem(image), naming.bare_name(stem(image)), *image.parent.parts]
        for file in own:
            folders = [
                _tidy(name)
                for name in relative[file].parent.parts
                if name not in known and not naming.is_only_part(name) and name not in stem(image)
            ]
            rest = _after(stem(file), [*known, *relative[file].parent.parts])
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
