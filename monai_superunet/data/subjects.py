"""Settles who the subjects are, once for a dataset."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from monai_superunet.data import naming
from monai_superunet.data.cases import Case
from monai_superunet.data.subject_names import Evidence, Reading, as_written, read_names
from monai_superunet.data.subject_patterns import EACH_ALONE, Keys, option_for, same_groups
from monai_superunet.io.dicom.headers import patient_id

# A few groups could be classes or sites, and holding one out would spoil the split. With this
# many, keeping each together is right whatever they are.
_ENOUGH_GROUPS = {Evidence.WORD_HAS_PIECES: 5, Evidence.SHARED_NUMBER: 8}
# Fewer words than this before the numbers are classes, as in glioma_12.
_MANY_WORDS = 5
_PLACEHOLDER = re.compile(r"[\W_0]*|anon\D*|unknown|none|n/?a|removed|patient ?(id)?", re.I)


def find_subjects(cases: Sequence[Case], folder: Path) -> list[Case]:
    """`cases` with the subjects that their names and DICOM patient ids give.

    Subjects that a list or a known dataset gave are kept. Where two readings remain, the cases
    carry the question that a split must ask.
    """
    settled = [case.subject_stated or case.layout is not None for case in cases]
    if all(settled):
        return list(cases)
    found = _found([c for c, done in zip(cases, settled, strict=True) if not done], folder)
    if not any(settled) and len({case.subject for case in found}) == 1 < len(found):
        question = (
            f"All {len(found)} images are of one subject, {found[0].subject}, which cannot be "
            f"split. To split them anyway, use --subject '{EACH_ALONE}'."
        )
        return [replace(case, subject_question=question) for case in found]
    rest = iter(found)
    return [case if done else next(rest) for case, done in zip(cases, settled, strict=True)]


def _found(cases: Sequence[Case], folder: Path) -> list[Case]:
    paths = naming.relative_paths([case.path for case in cases], folder)
    readings = read_names(paths)
    ids = [patient_id(case.image) or "" for case in cases]
    ids = ["" if _PLACEHOLDER.fullmatch(own) else own for own in ids]
    keys, question = _by_names(cases, readings, paths)
    if len(set(ids) - {""}) > 1:
        if question and all(ids):
            keys, question = [_sure_subject(reading) for reading in readings], ""
    elif len(cases) > 1 and all(ids):
        # Anonymising often leaves one id for everybody, which only the names can show.
        if not any(keys) and not question:
            question = (
                f"All {len(cases)} images have the same DICOM patient id, and one subject cannot "
                f"be split. If they are of different people, use --subject '{EACH_ALONE}', or a "
                "pattern whose first group is the subject."
            )
        ids = [""] * len(cases)
    names = _subject_names(cases, paths, keys, ids)
    question = question or _about_parts(cases, names, paths)
    return [
        replace(case, subject=name, subject_question=question)
        for case, name in zip(cases, names, strict=True)
    ]


def describe_subjects(cases: Sequence[Case]) -> str:
    """The grouping, with its largest subject as an example."""
    sizes = Counter(case.subject for case in cases)
    if len(sizes) == len(cases):
        return f"Subjects: {len(cases)}, one for each image. --subject groups them otherwise."
    [(largest, _)] = sizes.most_common(1)
    example = naming.some([case.name for case in cases if case.subject == largest])
    return f"Subjects: {len(sizes)} for {len(cases)} images. For example, {largest} has {example}."


def _by_names(
    cases: Sequence[Case], readings: list[Reading], paths: list[Path]
) -> tuple[Keys, str]:
    # Where the same name is in two parts, each part numbers its own cases.
    restarts = len({r.whole for r in readings}) < len(
        {(r.whole, case.part) for r, case in zip(readings, cases, strict=True)}
    )

    def keys_of(subjects: Keys) -> Keys:
        keys = [
            f"{case.part}_{key}" if key and restarts and not _is_called(reading) else key
            for case, reading, key in zip(cases, readings, subjects, strict=True)
        ]
        counts = Counter(keys)
        return [
            key if counts[key] > 1 or _is_called(reading) else ""
            for key, reading in zip(keys, readings, strict=True)
        ]

    keys = keys_of([reading.subject for reading in readings])
    sure = set(map(_sure_subject, readings)) | {""}
    finer = keys_of([r.subject if r.subject in sure else r.series for r in readings])
    if not same_groups(keys, finer):
        needed = max(_ENOUGH_GROUPS.get(reading.evidence, 0) for reading in readings)
        if len({reading.subject for reading in readings}) < needed:
            return finer, _either(keys, finer, paths)
    if not any(keys):
        words = keys_of([reading.words for reading in readings])
        if len(set(words) - {""}) >= _MANY_WORDS:
            return keys, _either(words, keys, paths)
    return keys, ""


def _is_called(reading: Reading) -> bool:
    return reading.evidence is Evidence.CALLED_SUBJECT


def _sure_subject(reading: Reading) -> str:
    return reading.subject if _is_called(reading) or reading.evidence is Evidence.HAS_PIECES else ""


def _subject_names(cases: Sequence[Case], paths: list[Path], keys: Keys, ids: Keys) -> Keys:
    """A name for each case's subject. It is never the patient id, since bundles are shared."""
    sets = DisjointSet(range(len(cases)))
    # Leading zeros make no other subject: patient3 is patient03.
    for links in ([re.sub(r"(?<!\d)0+(?=\d)", "", key) for key in keys], ids):
        first: dict[str, int] = {}
        for index, link in enumerate(links):
            if link:
                sets.merge(first.setdefault(link, index), index)
    # Lone cases choose first, so that they keep their own names.
    names, taken = [""] * len(cases), set()
    for members in sorted(sets.subsets(), key=len):
        n = min(members, key=lambda n: (not keys[n], paths[n]))
        name = as_written(keys[n], paths[n]) if keys[n] else min(cases[m].name for m in members)
        while name in taken:
            name += "+"
        taken.add(name)
        for index in members:
            names[index] = name
    return names


def _about_parts(cases: Sequence[Case], names: Keys, paths: list[Path]) -> str:
    """The question to ask if a subject that was found is in two given parts."""
    first: dict[str, int] = {}
    for index, (case, name) in enumerate(zip(cases, names, strict=True)):
        if case.part and cases[other := first.setdefault(name, index)].part != case.part:
            apart = [f"{case.part}/{name}" for case, name in zip(cases, names, strict=True)]
            return (
                f"Subject {name!r} is in both the {cases[other].part} part ({paths[other]}) and "
                f"the {case.part} part ({paths[index]}). Keep each subject in one part or, if "
                f"these are two subjects, use {option_for(apart, paths)}."
            )
    return ""


def _either(coarse: Keys, fine: Keys, paths: list[Path]) -> str:
    groups: dict[str, dict[object, Path]] = defaultdict(dict)
    for index, (key, own) in enumerate(zip(coarse, fine, strict=True)):
        groups[key or str(paths[index])][own or index] = paths[index]
    one, other, *_ = max(groups.values(), key=len).values()
    return (
        f"The names fall into {len(groups)} groups, which could be subjects or kinds of image. "
        f"Are {one} and {other} of one subject?\n"
        f"  If they are: {option_for(coarse, paths)}\n"
        f"  If they are not: {option_for(fine, paths)}"
    )
