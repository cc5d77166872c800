"""Splits cases into parts, so that no subject and no near-identical image is in two of them."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from monai_superunet.data.cases import PARTS, Case, Part, Split, subjects
from monai_superunet.data.duplicates import near_duplicates
from monai_superunet.data.stored_splits import restore_split
from monai_superunet.errors import InputError
from monai_superunet.utils.console import say

__all__ = ["make_folds", "restore_split", "split_cases"]

# For each checked image's fingerprint, one that stands for all its identical or near-identical kin.
Originals = dict[str, str]


def split_cases(
    cases: Sequence[Case], validation_share: float = 0.15, test_share: float = 0.2
) -> Split:
    """Keep the parts that cases come with, and draw the missing ones by subject.

    The draw depends on the data alone, so every seed and network gets the same split. A test part
    is drawn only where no case has one and there are five subjects or more. Images with no
    label are left to a teacher.
    """
    unlabelled = [case for case in cases if not case.label and case.part != "test"]
    others = [case for case in cases if case.label or case.part == "test"]

    def draw(originals: Originals) -> Split:
        split = _split(others, originals, validation_share, test_share)
        held = {case.subject for case in split.validation + split.test}
        for case in unlabelled:
            if case.subject in held or case.part == "validation":
                split.leave_out(case, "it has no label, and its subject is held out")
            else:
                split.model_labelled.append(case)
        for part in ("test", "validation"):
            split.model_labelled = _without_copies(split.model_labelled, split, part, originals)
        return split

    return _minding_duplicates(cases, draw)


def make_folds(cases: Sequence[Case], count: int, validation_share: float) -> list[Split]:
    """Each subject is tested in one fold. With one fold, the dataset's own split is used."""
    cases = [case for case in cases if case.label]
    if count == 1:
        split = split_cases(cases, validation_share)
        if not split.test:
            raise InputError("The data has no test part, and too few subjects to draw one.")
        return [split]

    def draw(originals: Originals) -> list[Split]:
        groups = _groups(cases, originals)
        if len(groups) < count or len(groups) - math.ceil(len(groups) / count) < 2:
            raise InputError(f"{len(groups)} subjects are too few for {count} folds.")
        folds = []
        for fold in range(count):
            tested = set().union(*groups[fold::count])
            marked = [replace(c, part="test" if c.subject in tested else None) for c in cases]
            folds.append(_split(marked, originals, validation_share, 0))
        return folds

    return _minding_duplicates(cases, draw)


def _minding_duplicates[T](cases: Sequence[Case], draw: Callable[[Originals], T]) -> T:
    # Asked here, and not on finding the cases, since scoring and resuming need no answer.
    if question := next((case.subject_question for case in cases if case.subject_question), ""):
        raise InputError(question)
    distinct = list({case.fingerprint: case for case in cases if case.fingerprint}.values())
    thumbnails = tuple(case.thumbnail for case in distinct)
    sets = DisjointSet(case.fingerprint for case in distinct)
    for one, other in near_duplicates(thumbnails, tuple(c.label_thumbnail for c in distinct)):
        sets.merge(distinct[one].fingerprint, distinct[other].fingerprint)
    try:
        return draw({fingerprint: sets[fingerprint] for fingerprint in sets})
    except InputError:
        drawn = draw({fingerprint: fingerprint for fingerprint in sets})
        say("The images are too alike to hold out unlike ones, so scores describe only this scene.")
        return drawn


def _split(
    cases: Sequence[Case], originals: Originals, validation_share: float, test_share: float
) -> Split:
    _check_subjects_stay_together(cases)
    given = {part: [case for case in cases if case.part == part] for part in PARTS}
    placed = {case.subject: case.part for case in cases if case.part in ("validation", "test")}
    for case in cases:
        if case.part is None and (part := placed.get(case.subject)):
            given[part].append(case)
    pool = [case for case in cases if case.subject not in placed]
    split = Split(validation=given["validation"], test=given["test"])
    if not split.test and len(groups := _groups(pool, originals)) >= 5:
        pool, split.test = _hold_out(pool, groups, test_share)
    pool = _without_copies(pool, split, "test", originals)
    split.validation = _without_copies(split.validation, split, "test", originals)
    if not split.validation:
        if len(groups := _groups(pool, originals)) < 2:
            raise InputError(
                "Training needs labelled images of two subjects or more outside the test split, "
                f"one of them for validation; found {len(groups)}."
            )
        pool, split.validation = _hold_out(pool, groups, validation_share)
    split.train = _without_copies(pool, split, "validation", originals)
    if not split.train:
        raise InputError("Every image is in the validation or test part; none is left to train on.")
    return split


def _groups(cases: Sequence[Case], originals: Originals) -> list[set[str]]:
    """The sets of subjects that are drawn together, in a shuffled order."""
    names, sizes = subjects(cases), Counter(case.subject for case in cases)
    sharing: dict[str, set[str]] = defaultdict(set)
    for case in cases:
        if case.fingerprint:
            sharing[originals[case.fingerprint]].add(case.subject)
    sets = DisjointSet(names)
    for owners in sharing.values():
        # A blank slice or a title card that every series has must not join all the subjects, so
        # only lone images move. Any copy that still crosses the split is left out.
        largest = max(owners, key=lambda name: (sizes[name], name))
        for name in owners:
            if sizes[name] == 1:
                sets.merge(largest, name)
    return [sets.subset(root) for root in dict.fromkeys(sets[name] for name in names)]


def _hold_out(
    cases: Sequence[Case], groups: list[set[str]], share: float
) -> tuple[list[Case], list[Case]]:
    """`cases` without, and with only, about `share` of their groups."""
    count = min(max(1, round(share * len(groups))), len(groups) - 1) if share else 0
    held = set().union(*groups[:count])
    return [c for c in cases if c.subject not in held], [c for c in cases if c.subject in held]


def _without_copies(
    cases: list[Case], split: Split, part: Part, originals: Originals
) -> list[Case]:
    """`cases` without the copies of an image in `part`, which `split` notes as left out."""
    held = {case.fingerprint: case for case in getattr(split, part) if case.fingerprint}
    kin = {originals[fingerprint]: case for fingerprint, case in held.items()}
    kept = []
    for case in cases:
        if twin := held.get(case.fingerprint) or kin.get(originals.get(case.fingerprint, "")):
            same = "the same" if twin.fingerprint == case.fingerprint else "nearly the same"
            split.leave_out(case, f"it is {same} as {part} image {twin.image}")
        else:
            kept.append(case)
    return kept


def _check_subjects_stay_together(cases: Sequence[Case]) -> None:
    first: dict[str, Case] = {}
    for case in cases:
        if case.part and (other := first.setdefault(case.subject, case)).part != case.part:
            raise InputError(
                f"Subject {case.subject!r} is in both the {other.part} part ({other.image}) and "
                f"the {case.part} part ({case.image}). Keep each subject in one part."
            )
