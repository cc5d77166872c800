"""A folder of predictions: what goes in it, and under which names."""

import math
from collections import deque
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, cast

from ignite.engine import Engine, Events

from monai_superunet.data.channels import Channels
from monai_superunet.data.naming import distinct_names
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError, listing, unknown
from monai_superunet.io.files import JOURNAL_NAME
from monai_superunet.io.segments import FORMATS
from monai_superunet.prediction.corrections import find_corrections
from monai_superunet.prediction.journal import Entry, read_journal
from monai_superunet.prediction.sources import (
    find_channel_files,
    find_sources,
    follow_moves,
    identity,
    is_unchanged,
    other_channels,
)
from monai_superunet.prediction.summary import SUMMARY, write_summary
from monai_superunet.prediction.writing import CaseWriter, Item, output_paths
from monai_superunet.reports.page import REPORT, author_of_page
from monai_superunet.utils.console import say
from monai_superunet.utils.processes import decided_once, gather, rank
from monai_superunet.utils.storage import lock_folder


class MaskFolder:
    """A handler that writes each case's outputs while the network runs on the next.

    Args:
        folder: where they go.
        spatial_dims: of the bundle.
        scheme: the bundle's classes.
        probabilities: write those too.
        resume: pass over cases that are done, from the same image, weights and settings.
        overwrite: replace masks that were changed after they were written.
        formats: further formats to write each mask in.
        pixel_size: millimetres per pixel, for the measurements.
        channels: the bundle's, if it takes a file for each.
        made_by: identifies the weights and settings.
        trained_on: fingerprints of the images that the weights have seen.
    """

    def __init__(
        self,
        folder: str | Path | int,
        spatial_dims: int,
        scheme: LabelScheme,
        *,
        probabilities: bool = False,
        resume: bool = False,
        overwrite: bool = False,
        formats: Sequence[str] = (),
        pixel_size: float | None = None,
        channels: Channels | None = None,
        made_by: str = "",
        trained_on: Collection[str] = (),
    ) -> None:
        formats = [formats] if isinstance(formats, str) else list(dict.fromkeys(formats or ()))
        if wrong := [format for format in formats if format not in FORMATS]:
            raise unknown("format", wrong[0], FORMATS)
        check_pixel_size(pixel_size)
        self.folder = Path(str(folder)).expanduser()
        self.resume = resume
        self.channels = channels
        self.writer = CaseWriter(
            self.folder,
            spatial_dims,
            scheme,
            probabilities=probabilities,
            overwrite=overwrite,
            formats=formats,
            pixel_size=pixel_size,
            made_by=made_by,
            trained_on=trained_on,
        )
        self.lock: Any = None
        self.planned = False
        self.pending: deque[Future] = deque()
        self.written: list[str] = []

    def plan(self, inputs: Any) -> list[Item]:
        """Take hold of the folder, and list what is left to do of these files and folders."""
        self.planned = True
        given = inputs if isinstance(inputs, list) else [inputs]
        return decided_once(lambda: self._plan([Path(str(one)).expanduser() for one in given]))

    def attach(self, engine: Engine) -> None:
        self.thread = ThreadPoolExecutor(1)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._submit)
        engine.add_event_handler(Events.COMPLETED, self._finish)

    def close(self) -> None:
        if self.lock:
            self.lock.release()

    def _plan(self, inputs: list[Path]) -> list[Item]:
        entries = read_journal(self.folder)
        sources = find_sources(inputs, self.folder, entries)
        if not sources:
            return []
        cases = find_channel_files(sources, self.channels) if self.channels else {}
        sources = list(cases) or sources
        moved = follow_moves(entries, sources, self.folder)
        known = {entry.source: entry for entry in entries}
        entry_of = {source: known.get(identity(source)) for source in sources}
        earlier = {source: entry for source, entry in entry_of.items() if entry}
        fresh = [source for source in sources if source not in earlier]
        paths = [cases[source].case if cases else source for source in fresh]
        names = distinct_names(paths, taken=[entry.name for entry in entries])
        self._check_nothing_is_in_the_way(names, earlier.values())
        self.lock = lock_folder(self.folder)
        (self.folder / JOURNAL_NAME).mkdir(exist_ok=True)
        for entry in moved:
            entry.save(self.folder)
        todo = dict(zip(fresh, names, strict=True))
        for source, entry in earlier.items():
            others = other_channels(source, cases[source].files if cases else ())
            if not (self.resume and others == list(entry.channels) and self._is_done(entry)):
                todo[source] = entry.name
        if done := len(sources) - len(todo):
            say(f"{done} of {len(sources)} images are already done.")
        return [{"image": cases.get(source, source), "name": name} for source, name in todo.items()]

    def _check_nothing_is_in_the_way(self, names: list[str], earlier: Collection[Entry]) -> None:
        writer = self.writer
        paths = [
            path
            for name in names
            for path in (*output_paths(self.folder, name, writer.spatial_dims), *writer.paths(name))
        ]
        paths += [
            path
            for entry in earlier
            for path in writer.paths(entry.name)
            if path.parent == self.folder and path.name not in entry.file_names
        ]
        if not (self.folder / JOURNAL_NAME).exists():
            paths.append(self.folder / SUMMARY)
        if author_of_page(self.folder) not in ("predict", "evaluate"):
            paths.append(self.folder / REPORT)
        if in_the_way := [str(path) for path in dict.fromkeys(paths) if path.exists()]:
            heading = "These files were not made by an earlier prediction and would be overwritten."
            raise listing(f"{heading} Choose another output folder.", in_the_way[:10])

    def _is_done(self, entry: Entry) -> bool:
        writer = self.writer
        if (entry.made_by, entry.pixel_size) != (writer.made_by, writer.pixel_size):
            return False
        kept = {} if writer.overwrite else entry.corrections
        return (
            all(path.exists() for path in writer.paths(entry.name))
            and writer.views.has(entry.name)
            and find_corrections(entry, self.folder) == kept == entry.corrections
            and is_unchanged(entry, self.folder)
        )

    def _submit(self, engine: Engine) -> None:
        while len(self.pending) > 1:  # keeps memory flat
            self.pending.popleft().result()
        if (case := cast(Item | None, engine.state.output)) is not None:
            self.pending.append(self.thread.submit(self.writer.write, case))
            self.written.append(case["name"])

    def _finish(self, engine: Engine) -> None:
        while self.pending:
            self.pending.popleft().result()
        self.thread.shutdown()
        written = set(gather(self.written))
        failures = gather(list(getattr(engine, "problems", ())))
        unwritten = gather(list(self.writer.problems))
        if rank() == 0:
            problems = [f"Not segmented: {failure}" for failure in failures]
            problems += [f"Not written: {problem}" for problem in unwritten]
            write_summary(self.writer, written, problems, only_written=not self.planned)
        self.close()
        if unwritten:
            raise listing("Some files could not be written:", [*unwritten, *failures])


def check_pixel_size(size: Any) -> None:
    """Refuse a bad scale before any work is done."""
    if size is not None and not (isinstance(size, int | float) and 0 < size < math.inf):
        raise InputError(f"The pixel size must be a positive number of millimetres, got {size}.")
