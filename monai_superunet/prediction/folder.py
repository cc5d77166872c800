"""A folder of predictions: what goes in it, under which names, and its summary."""

from collections import deque
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, cast

import pandas as pd
from ignite.engine import Engine, Events

from monai_superunet.data.naming import distinct_names
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError, listing
from monai_superunet.io.files import JOURNAL_NAME, find_scans
from monai_superunet.io.masks import write_mask, write_probabilities
from monai_superunet.prediction import writing
from monai_superunet.prediction.journal import Entry, read_journal
from monai_superunet.utils.console import say
from monai_superunet.utils.processes import decided_once, gather, rank
from monai_superunet.utils.storage import lock_folder
from monai_superunet.utils.tables import write_csv

Item = dict[str, Any]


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
        pixel_size: a picture's millimetres per pixel.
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
        made_by: str = "",
        trained_on: Collection[str] = (),
    ) -> None:
        self.folder = Path(str(folder)).expanduser()
        self.spatial_dims = spatial_dims
        self.scheme = scheme
        self.probabilities = probabilities
        self.resume = resume
        self.overwrite = overwrite
        self.formats = formats
        self.pixel_size = pixel_size
        self.made_by = f"{made_by} {probabilities}"
        self.trained_on = trained_on
        self.lock: Any = None
        self.pending: deque[Future] = deque()
        self.written = 0

    def plan(self, inputs: Any) -> list[Item]:
        """Take hold of the folder, and list what is left to do of these files and folders."""
        return decided_once(lambda: self._plan(inputs if isinstance(inputs, list) else [inputs]))

    def attach(self, engine: Engine) -> None:
        self.writer = ThreadPoolExecutor(1)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._submit)
        engine.add_event_handler(Events.COMPLETED, self._finish)

    def close(self) -> None:
        if self.lock:
            self.lock.release()

    def _plan(self, inputs: list[Any]) -> list[Item]:
        sources = self._sources([Path(str(given)).expanduser() for given in inputs])
        if not sources:
            return []
        entries = read_journal(self.folder)
        known = {entry.source: entry for entry in entries}
        fresh = [source for source in sources if _identity(source) not in known]
        names = distinct_names(fresh, taken=[entry.name for entry in entries])
        mine = [path for name in names for path in self._paths(name)]
        if not (self.folder / JOURNAL_NAME).exists():
            mine.append(self.folder / "summary.csv")
        if in_the_way := [str(path) for path in mine if path.exists()]:
            heading = "These files were not made by an earlier prediction and would be overwritten."
            raise listing(f"{heading} Choose another output folder.", in_the_way[:10])
        self.lock = lock_folder(self.folder)
        (self.folder / JOURNAL_NAME).mkdir(exist_ok=True)
        todo = [{"image": source, "name": name} for source, name in zip(fresh, names, strict=True)]
        for source in sources:
            if (entry := known.get(_identity(source))) and not self._is_done(entry, source):
                todo.append({"image": source, "name": entry.name})
        if done := len(sources) - len(todo):
            say(f"{done} of {len(sources)} images are already done.")
        return todo

    def _sources(self, inputs: list[Path]) -> list[Path]:
        outputs = {_identity(self.folder / entry.mask) for entry in read_journal(self.folder)}
        sources: dict[str, Path] = {}
        for given in inputs:
            if not given.exists():
                raise InputError(f"{given} does not exist.")
            found = [given]
            if given.is_dir():
                masks = outputs | {_identity(given / entry.mask) for entry in read_journal(given)}
                found = [f for f in find_scans(given) if _identity(f) not in masks]
            elif _identity(given) in outputs:
                raise InputError(f"{given} is a mask in the output folder, not an image.")
            if not found:
                raise InputError(f"The folder '{given}' holds no images.")
            sources |= {_identity(path): path for path in found}
        return list(sources.values())

    def _paths(self, name: str) -> tuple[Path, Path, Path]:
        return writing.output_paths(self.folder, name, self.spatial_dims)

    def _made_from(self, source: Path) -> str:
        status = source.stat()
        return f"{status.st_size} {status.st_mtime_ns} {self.made_by}"

    def _is_done(self, entry: Entry, source: Path) -> bool:
        wanted = self._paths(entry.name)[: 2 + self.probabilities]
        current = entry.made_from == self._made_from(source)
        return self.resume and current and all(path.exists() for path in wanted)

    def _submit(self, engine: Engine) -> None:
        while len(self.pending) > 1:  # keeps memory flat
            self.pending.popleft().result()
        if engine.state.output is not None:
            self.pending.append(self.writer.submit(self._write, cast(Item, engine.state.output)))

    def _write(self, case: Item) -> None:
        scan, mask, source = case["scan"], case["pred"].numpy(), Path(case["source"])
        mask_path, overlay_path, chances_path = self._paths(case["name"])
        entry = Entry(case["name"], _identity(source), mask_path.name)
        entry.save(self.folder)  # claims the files, in case of a kill before they are all there
        write_mask(mask_path, mask, scan, self.scheme.values)
        writing.write_overlay(overlay_path, mask, scan)
        if self.probabilities:
            write_probabilities(chances_path, case["probabilities"].numpy(), scan)
        else:
            chances_path.unlink(missing_ok=True)  # they would belong to an earlier mask
        entry.made_from = self._made_from(source)
        entry.trained_on = bool(self.trained_on) and scan.fingerprint() in self.trained_on
        entry.rows = writing.measure(mask, scan, self.scheme.names)
        entry.save(self.folder)
        self.written += 1

    def _finish(self) -> None:
        while self.pending:
            self.pending.popleft().result()
        self.writer.shutdown()
        written = sum(gather([self.written]))
        rows = [
            {"case": entry.name, **row, "trained_on": entry.trained_on, "source": entry.source}
            for entry in read_journal(self.folder)
            for row in entry.rows
        ]
        if rank() == 0 and rows:
            write_csv(self.folder / "summary.csv", pd.DataFrame(rows))
        self.close()
        if written:
            masks = "1 mask" if written == 1 else f"{written} masks"
            say(f"Wrote {masks} to {self.folder}, with overlays/ and summary.csv.")


def _identity(path: Path) -> str:
    """The same for every way of naming a file. A link is a file of its own, with its own name."""
    return str(path.parent.resolve() / path.name)
