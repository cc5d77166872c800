"""Gives a resumed run or study exactly the split that it stored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from monai_superunet.data.cases import PARTS, Case, Record, Split
from monai_superunet.data.naming import some
from monai_superunet.errors import InputError


def restore_split(cases: Sequence[Case], record: Record) -> Split:
    """The split that `Split.record` stored, made of today's checked `cases`.

    Cases are recognised by their pixels, so files may have been moved or renamed. They get their
    stored order, names and subjects.

    Raises:
        InputError: naming some cases, if the images or labels are not those of the record.
    """
    by_pixels: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        by_pixels[case.fingerprint].append(case)
    entries = [entry for part in (*PARTS, "model_labelled") for entry in record.get(part, [])]
    _check_same_images(cases, entries, record.get("left_out", []))

    split, relabelled = Split(), []
    unused = set(cases)
    for part in PARTS:
        for entry in record[part]:
            case = _best_copy(by_pixels[entry["fingerprint"]], entry, unused)
            unused.discard(case)
            # The records of earlier releases say nothing of labels.
            if entry.get("label_fingerprint", case.label_fingerprint) != case.label_fingerprint:
                relabelled.append(entry["name"])
            stored = replace(case, name=entry["name"], subject=entry["subject"], part=part)
            getattr(split, part).append(stored)
    for entry in record.get("model_labelled", []):
        split.model_labelled.append(_best_copy(by_pixels[entry["fingerprint"]], entry, unused))
    if relabelled:
        raise InputError(
            f"The split was made with other labels. Changed since: {some(relabelled)}."
        )
    for entry in record.get("left_out", []):
        if copies := [case for case in by_pixels[entry["fingerprint"]] if case in unused]:
            case = _best_copy(copies, entry, unused)
            unused.discard(case)
            stored = replace(case, name=entry["name"], subject=entry["subject"])
            split.leave_out(stored, "it is the same, or nearly, as a held-out image")
    return split


def _check_same_images(
    cases: Sequence[Case], entries: list[dict[str, str]], left_out: list[dict[str, str]]
) -> None:
    present = {case.fingerprint for case in cases}
    known = {entry["fingerprint"] for entry in entries + left_out}
    differences = {
        "Missing or changed": [e["name"] for e in entries if e["fingerprint"] not in present],
        # Folds pass over images that have no label.
        "New": [case.name for case in cases if case.fingerprint not in known and case.label],
    }
    if said := [f"{kind}: {some(names)}." for kind, names in differences.items() if names]:
        raise InputError(f"The split was made of other data. {' '.join(said)}")


def _best_copy(copies: list[Case], entry: dict[str, str], unused: set[Case]) -> Case:
    """Of the cases with the same pixels, the one that `entry` means."""
    return max(
        copies,
        key=lambda case: (
            case.name == entry["name"],
            case.label_fingerprint == entry.get("label_fingerprint"),
            case in unused,
        ),
    )
