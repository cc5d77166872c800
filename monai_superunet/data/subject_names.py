"""Reads subjects from the names of files and folders.

A name is read from the left, up to the first thing that identifies somebody. What follows (a
slice, a visit, a side) tells that subject's images apart.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from monai_superunet.data import naming
from monai_superunet.io.files import stem

# These name a subject wherever they stand.
_SUBJECT = (
    "patient|paciente|pat|subject|subj|sub|participant|person|volunteer|donor|child|animal|mouse"
    "|rat|pig|dog"
)
# With a number, these name what several images were taken of.
_SOURCE = "case|p|pt|pid|id|video|vid|clip|sequence|seq|slide|wsi|specimen|exam|volume|vol|stack"
# These tell the images of one subject apart.
_PIECE = (
    "slice|slc|frame|frm|session|ses|visit|view|tile|patch|crop|section|bscan|timepoint|week|day"
    "|month|repeat|rep|run|augmented|aug|flipped|flip|rotated|rot|left|right|baseline|followup"
    "|axial|coronal|sagittal|flair|phase|echo|copy"
)
_SHORT_PIECE = "l|r|le|re|od|os|cc|mlo|ed|es|[234]ch|pre|post|sl|tp|rf|z|t"
# With or without a number, these name a collection that holds many subjects.
_COLLECTION = (
    "class|grade|stage|type|group|level|category|batch|set|dataset|site|cent(?:er|re)|hospital"
    "|cohort|scanner|vendor|camera|fold|split|part|task|version"
)
# These name a kind of image; a number after one counts the images.
_KIND = (
    r"v\d|train(?:ing)?|val|test(?:ing)?|images?|imgs?|data|benign|malignant|normal|abnormal"
    "|healthy|control|diseased?|tumou?r|cancer|positive|negative|pos|neg|mild|moderate|severe"
    "|lesion|polyp|glioma|meningioma|pituitary|melanoma|nevus|glaucoma|covid|pneumonia"
)
_DATE = r"(?:19|20)\d\d-?(?:0\d|1[012])-?[0-3]\d"
_NAMED_SUBJECT = re.compile(
    rf"(?<![^\W\d_])({_SUBJECT})(?:[ _.-]*id)?(?:[ _.#-]*([a-z]{{0,3}}\d+)|[ _-]([^\W_]+))"
)
_END = r"(?![^\W_])"
_FIELD = re.compile(
    rf"(?P<time>{_DATE}[ _t-]?\d\d[.-]?\d\d[.-]?\d\d{_END})|(?P<date>{_DATE}{_END})"
    rf"|(?P<piece>(?:(?:{_PIECE})s?(?:[ _.-]?\d+)?|(?:{_SHORT_PIECE})\d*|ct|mri?|pet){_END})"
    rf"|(?P<source>(?:{_SOURCE})[ _.-]?\d+(?=(?:[a-z]{{1,5}}\d*)?{_END}))"
    rf"|(?P<kind>(?:(?:{_COLLECTION})(?:[ _.-]?\d\d?)?|{_KIND}){_END})"
    rf"|(?P<number>[a-z]*\d+(?=[a-z]{_END})|[^\W_]*\d[^\W_]*)|(?P<word>[^\W_]+)"
)
_GLUED_PIECE = re.compile(rf"(?<=\d)(?=(?:{_PIECE}|z)\d*{_END}|(?:l|r|od|os){_END})")
_COUNTED_IMAGE = r"(image|img|im|scan|photo)\d+"
Field = tuple[str, str]  # the name of a group of _FIELD, or "shared"; and its text


class Evidence(Enum):
    """Why a part of a name is taken for the subject."""

    CALLED_SUBJECT = auto()  # patient03
    HAS_PIECES = auto()  # a17_slice2, case_01/1
    WORD_HAS_PIECES = auto()  # smith_slice2
    SHARED_NUMBER = auto()  # 017_2
    SHARED_WORD = auto()  # smith_2, but also glioma_2


@dataclass(frozen=True)
class Reading:
    """What a case's name says.

    Attributes:
        whole: the name, with its folders.
        subject: the part of it that may be the subject; empty if none is.
        series: the part before a slice, visit or side, which is the least that is one subject.
        words: what comes before the first number, unless that is a known kind of image.
    """

    whole: str
    subject: str
    evidence: Evidence
    series: str
    words: str = ""


def read_names(paths: Sequence[Path]) -> list[Reading]:
    """A reading of each path, which is relative to the dataset's folder."""
    texts = [_text(path) for path in paths]
    fields = [_fields(text) for text in texts]
    # What every name has in the same place identifies nobody.
    shared = {n for n, column in enumerate(zip(*fields, strict=False)) if len(set(column)) == 1}
    fields = [
        [
            ("shared" if n in shared and kind != "piece" else kind, text)
            for n, (kind, text) in enumerate(own)
            if n not in shared or naming.without_roles(text)
        ]
        for own in fields
    ]
    numbers = [next((text for kind, text in own if kind == "number"), "") for own in fields]
    if all(re.fullmatch(r"19[89]\d|20[0-4]\d", number) for number in numbers):
        fields = [
            [("word", text) if text == year else (kind, text) for kind, text in own]
            for own, year in zip(fields, numbers, strict=True)
        ]
    named = [_named_subjects(text) for text in texts]
    counts = Counter(name for own in named for name in set(own))
    readings = []
    for own, names in zip(fields, named, strict=True):
        whole = _joined(own)
        # A folder such as patient_scans is called after no one.
        names = [name for name in names if counts[name] < len(paths) or name[-1].isdigit()]
        if name := min(names, key=lambda name: counts[name] == len(paths), default=""):
            readings.append(Reading(whole, name, Evidence.CALLED_SUBJECT, name))
        else:
            readings.append(Reading(whole, *_subject(own), _series(own), _leading_words(own)))
    # An original belongs with its variants: smith with smith_flipped.
    stacks = {r.subject for r in readings if r.evidence is Evidence.WORD_HAS_PIECES}
    return [
        Reading(r.whole, r.whole, Evidence.WORD_HAS_PIECES, r.whole) if r.whole in stacks else r
        for r in readings
    ]


def as_written(subject: str, path: Path) -> str:
    """`subject` with the letter case and punctuation that it has in `path`."""
    pattern = r"[\W_]*".join(re.findall(r"\d+|[^\W\d_]+", subject))
    hit = re.search(pattern, path.as_posix(), re.IGNORECASE)
    return hit[0].replace("/", "_") if hit else subject


def _text(path: Path) -> str:
    """The path in lower case, without the folders that only name a part of the split."""
    folders = [name for name in path.parent.parts if not naming.is_only_part(name)]
    return naming.spaced("/".join([*folders, stem(path)]))


def _fields(text: str) -> list[Field]:
    return [(str(hit.lastgroup), hit[0]) for hit in _FIELD.finditer(_GLUED_PIECE.sub(" ", text))]


def _named_subjects(text: str) -> list[str]:
    names = []
    for hit in _NAMED_SUBJECT.finditer(text):
        word, code, name = hit.groups()
        if code:
            names.append(f"{word}_{code}")
        # Only BIDS follows "sub" with a word, and rat_liver is no one rat.
        elif hit[0].startswith(("sub-", "patient", "subject", "participant")):
            kind, _ = _fields(name)[0]
            if (kind in ("word", "number") and naming.without_roles(name)) or len(name) == 1:
                names.append(f"{word}_{name}")
    return names


def _subject(fields: list[Field]) -> tuple[str, Evidence]:
    if any(kind == "source" for kind, _ in fields):
        # In scan2_case7, the first number counts the case's images.
        fields = [field for field in fields if not re.fullmatch(_COUNTED_IMAGE, field[1])]
    for n, (kind, _) in enumerate(fields):
        before = [field for field in fields[: n + 1] if field[0] != "piece"]
        following = fields[n + 1][0] if n + 1 < len(fields) else ""
        if kind == "source":
            return _joined([field for field in before if field[0] != "date"]), Evidence.HAS_PIECES
        if kind in ("number", "time"):
            marks = (
                later for later, _ in fields[n + 1 :] if later not in ("word", "kind", "shared")
            )
            sure = next(marks, "") in ("piece", "date")
            return _joined(before), Evidence.HAS_PIECES if sure else Evidence.SHARED_NUMBER
        numbered_later = any(later in ("source", "number") for later, _ in fields[n + 1 :])
        if kind in ("word", "date") and following == "piece" and not numbered_later:
            return _joined(before), Evidence.WORD_HAS_PIECES
    # Nobody is named, but the frames of run2_frame7 belong together if the runs do.
    counted = [
        n for n, (kind, text) in enumerate(fields) if kind != "shared" and text[-1].isdigit()
    ]
    if len(counted) > 1 and fields[counted[-1]][0] == "piece":
        return _joined(fields[: counted[0] + 1]), Evidence.SHARED_NUMBER
    return "", Evidence.SHARED_WORD


def _series(fields: list[Field]) -> str:
    kinds = [kind for kind, _ in fields]
    numbered = [n for n, kind in enumerate(kinds) if kind in ("source", "number")]
    pieces = [n for n, kind in enumerate(kinds) if kind == "piece" and numbered and n > numbered[0]]
    return _joined(fields[: pieces[0]] if pieces else fields)


def _leading_words(fields: list[Field]) -> str:
    count = next((n for n, (kind, _) in enumerate(fields) if kind == "number"), 0)
    return _joined(fields[:count]) if any(k in ("word", "date") for k, _ in fields[:count]) else ""


def _joined(fields: list[Field]) -> str:
    return "_".join(text for _, text in fields)
