"""A folder's `summary.csv`, its page, and the last lines on the terminal."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from monai_superunet.errors import InputError
from monai_superunet.io.files import exists
from monai_superunet.io.reader import read_image
from monai_superunet.prediction.corrections import find_corrections
from monai_superunet.prediction.journal import Entry, read_journal
from monai_superunet.prediction.sources import is_unchanged
from monai_superunet.prediction.writing import CaseWriter
from monai_superunet.reports.cases import list_cases
from monai_superunet.reports.page import write_page
from monai_superunet.utils.console import say
from monai_superunet.utils.tables import write_csv

SUMMARY = "summary.csv"
_LAST_COLUMNS = ["uncertainty", "review", "review_reason", "corrected", "trained_on", "source"]
_NAMED = 10


def write_summary(
    writer: CaseWriter, written: Collection[str], failures: Sequence[str], *, only_written: bool
) -> None:
    """Sum up the cases just `written`, and the earlier ones that still hold."""
    folder = writer.folder
    entries, left_out = [], Counter[str]()
    for entry in read_journal(folder):
        if entry.name in written:
            entries.append(entry)
        elif only_written or not any((folder / name).exists() for name in entry.file_names):
            continue
        elif reason := _bring_up_to_date(entry, writer):
            left_out[reason] += 1
        else:
            entries.append(entry)
    if not entries and not (folder / SUMMARY).exists():
        return
    notes = [
        f"{SUMMARY} leaves out {_count(number, 'earlier mask')} {reason}. Nothing was deleted."
        for reason, number in left_out.items()
    ]
    if kept := [name for entry in entries for name in entry.corrections]:
        names = ", ".join(kept[:_NAMED]) + (", …" if len(kept) > _NAMED else "")
        notes.append(
            f"Kept {_count(len(kept), 'corrected mask')} ({names}), which the summary and the "
            "overlays show. --overwrite replaces corrections."
        )
    table = _table(entries)
    write_csv(folder / SUMMARY, table)
    listing = list_cases(folder, writer.views, writer.scheme.names, table)
    content = {"title": "Predictions", "notes": notes, "problems": failures, "listing": listing}
    page = write_page(folder, "predict", "masks.html.jinja", **content)

    if fresh := sum(entry.name in written and not entry.corrections for entry in entries):
        say(f"Wrote {_count(fresh, 'mask')} to {folder}, with overlays/ and {SUMMARY}.")
    for note in notes:
        say(note)
    if flagged := [case for case in listing["cases"] if case["flagged"]]:
        say(f"Flagged for review, {len(flagged)} of {_count(len(entries), 'case')}:")
        for case in flagged[:_NAMED]:
            say(f"  {case['name']}: {case['reason']}")
        if len(flagged) > _NAMED:
            say(f"  and {len(flagged) - _NAMED} more")
    if not only_written:
        say(f"Open the report: {page}")


def _bring_up_to_date(entry: Entry, writer: CaseWriter) -> str | None:
    """Measure an earlier case again if it was corrected since. Returns why it no longer holds."""
    if not exists(Path(entry.source)):
        return "whose image is gone"
    corrections = find_corrections(entry, writer.folder)
    same_classes = [row["class"] for row in entry.rows] == list(writer.scheme.names[1:])
    # A corrected mask is the user's, whichever weights drew it first.
    if entry.made_by != writer.made_by and not (corrections and same_classes):
        return "from other weights or settings"
    if corrections != entry.corrections or (corrections and not is_unchanged(entry, writer.folder)):
        if not corrections:
            return "whose correction was undone"
        try:
            scan = read_image(entry.source, writer.spatial_dims)
        except InputError:
            return "whose image cannot be read"
        writer.keep(entry, corrections, scan)
        entry.save(writer.folder)
    return None if corrections or is_unchanged(entry, writer.folder) else "whose image has changed"


def _table(entries: Sequence[Entry]) -> pd.DataFrame:
    rows = [
        {"case": entry.name, **row, "corrected": bool(entry.corrections)}
        | {"trained_on": entry.trained_on, "source": entry.source}
        for entry in entries
        for row in entry.rows
    ]
    columns = dict.fromkeys(["case", "class", *(column for row in rows for column in row)])
    order = [column for column in columns if column not in _LAST_COLUMNS] + _LAST_COLUMNS
    return whole_counts(pd.DataFrame(rows, columns=order))


def whole_counts(table: pd.DataFrame) -> pd.DataFrame:
    """One empty cell would make a column of counts into floats, which the file rounds."""
    counts = table.columns.intersection(["pixels", "voxels", "components", "branch_points"])
    return table.astype(dict.fromkeys(counts, "Int64"))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
