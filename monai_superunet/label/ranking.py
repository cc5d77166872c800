"""Chooses the image that most needs a person's attention."""

from dataclasses import asdict
from typing import Any

from monailabel.interfaces.tasks.strategy import Strategy

from monai_superunet.analysis.review import Review
from monai_superunet.bundle.files import Bundle
from monai_superunet.errors import InputError
from monai_superunet.label.dicomweb import ServerError
from monai_superunet.label.folder_datastore import FolderDatastore
from monai_superunet.workflows.segmenter import Segmenter

# It comes last. Asking for its mask then names the fault.
_UNREADABLE = Review(0.0, False, "The image cannot be read.")


class LeastCertain(Strategy):
    """Offers flagged images first, then the most uncertain, each once before any comes again."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__("An image flagged for review, or else the most uncertain one")
        self.bundle = bundle
        self.weights_time: int | None = None
        self.reviews: dict[str, Review] = {}
        self.offered: set[str] = set()

    def __call__(
        self, request: dict[str, Any], datastore: FolderDatastore
    ) -> dict[str, Any] | None:
        waiting = sorted(datastore.get_unlabeled_images())
        if not waiting:
            return None
        if self.bundle.has_weights:
            self._score(waiting, datastore)
        if self.offered >= set(waiting):
            self.offered.clear()
        fresh = [name for name in waiting if name not in self.offered]
        chosen = max(fresh, key=lambda name: self.reviews.get(name, Review(0)).rank)
        self.offered.add(chosen)
        return {"id": chosen} | (asdict(self.reviews[chosen]) if chosen in self.reviews else {})

    def _score(self, names: list[str], datastore: FolderDatastore) -> None:
        written = self.bundle.weights_file().stat().st_mtime_ns
        if written != self.weights_time:
            self.weights_time, self.segmenter = written, Segmenter(self.bundle.root)
            self.reviews.clear()
            self.offered.clear()
        for name in set(names) - self.reviews.keys():
            try:
                self.reviews[name] = self.segmenter.review(datastore.source(name))
            except ServerError:
                raise
            except InputError:
                self.reviews[name] = _UNREADABLE
