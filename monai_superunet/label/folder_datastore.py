"""A folder of studies, with its subfolders and DICOM series."""

import hashlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from monailabel.datastore.local import DataModel, ImageLabelModel, LocalDatastore
from monailabel.interfaces.datastore import DefaultLabelTag

from monai_superunet.bundle.files import Bundle
from monai_superunet.errors import InputError
from monai_superunet.io.files import files_of, find_scans, is_scan_name, stem
from monai_superunet.io.labelme import IGNORE
from monai_superunet.io.reader import read_image
from monai_superunet.io.scan import Scan
from monai_superunet.io.segments import write_segments
from monai_superunet.label.submissions import read_submission
from monai_superunet.label.viewer_grid import ViewerGrid

FINAL = DefaultLabelTag.FINAL.value


class FolderDatastore(LocalDatastore):
    """An image's id is its path in the folder, without its ending.

    Args:
        home: the server's own folder, for the copies that viewers and training need.
    """

    def __init__(self, folder: Path, home: Path, bundle: Bundle) -> None:
        self.folder, self.home = folder, home
        self.scheme, self.spatial_dims = bundle.scheme, bundle.spatial_dims
        self.sources: dict[str, Path] = {}
        self._viewer_files: dict[str, str] = {}
        # MONAI Label's watcher sees no subfolder, so each listing looks at the folder again.
        super().__init__(str(folder), auto_reload=False)

    def source(self, image_id: str) -> Path:
        """What `predict` would be given for this image."""
        self._require(image_id)
        return self.sources[image_id]

    def __contains__(self, image_id: str) -> bool:
        if image_id not in self.sources:
            self.refresh()
        return image_id in self.sources

    def get_image_uri(self, image_id: str) -> str:
        """One file that a viewer can load."""
        if image_id not in self:
            return ""
        self._viewer_files[image_id] = self._viewer_file(image_id)
        return self._viewer_files[image_id]

    def get_image_info(self, image_id: str) -> dict[str, Any]:
        """This reads no image, because the random strategy asks it of them all."""
        info = super().get_image_info(image_id)
        if not (file := self._viewer_files.get(image_id)):
            return info
        # Slicer downloads the file under this name, and picks a reader by its ending.
        return info | {"path": file, "name": image_id.replace("/", "_") + self._to_id(file)[1]}

    def get_unlabeled_images(self, *args: Any, **kwargs: Any) -> list[str]:
        self.refresh()
        return super().get_unlabeled_images(*args, **kwargs)

    def status(self) -> dict[str, Any]:
        self.refresh()
        return super().status()

    def json(self) -> dict[str, Any]:
        self.refresh()
        return super().json()

    def remove_image(self, image_id: str) -> None:
        if not self.source(image_id).is_file():  # its folder may hold much else
            raise InputError(f"{image_id} is a DICOM series. Remove its files yourself.")
        super().remove_image(image_id)

    def save_label(
        self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]
    ) -> str:
        """Keep the file as it came. A final label must fit its image and the bundle's classes."""
        self._require(image_id)
        label, info = Path(label_filename), dict(label_info)
        if label_tag == FINAL:
            if label.suffix == ".bin":
                raise InputError("A label in a folder must be a picture, NIfTI or NRRD.")
            info |= self._meaning_of(image_id, label, info.pop("label_info", None))
        earlier = self.get_label_uri(image_id, label_tag)
        Path(self._datastore.label_path(label_tag), image_id).parent.mkdir(
            parents=True, exist_ok=True
        )
        super().save_label(image_id, label_filename, label_tag, info)
        if earlier and earlier != self.get_label_uri(image_id, label_tag):
            Path(earlier).unlink(missing_ok=True)  # in another format
        return image_id

    def datalist(self, full_path: bool = True) -> list[dict[str, Any]]:
        """The training cases, with every label rewritten as named segments on our own grid."""
        self.refresh()
        cases = []
        for image_id in sorted(self.get_labeled_images()):
            label = Path(self.get_label_uri(image_id, FINAL))
            mask, scan = self._read(image_id, label, self.get_label_info(image_id, FINAL))
            names = [*self.scheme.names, IGNORE][: max(len(self.scheme.names), mask.max() + 1)]
            named = self.home / ".training" / f"{image_id}.seg.nrrd"
            write_segments("seg-nrrd", named, mask, scan, names)
            cases.append({"image": str(self.source(image_id)), "label": str(named)})
        return cases

    def _viewer_file(self, image_id: str) -> str:
        source = self.source(image_id)
        try:
            grid = ViewerGrid.of(source, read_image(source))
        except InputError:
            if source.is_file():
                return str(source)  # asking for its mask names the fault
            raise
        if not grid.needs_copy:
            return str(source)
        state = [(file, file.stat().st_mtime_ns) for file in files_of(source)]
        folder = self.home / ".viewer" / hashlib.sha256(repr(state).encode()).hexdigest()[:16]
        copy = folder / f"{Path(image_id).name}.nrrd"
        if not copy.exists():
            folder.mkdir(parents=True, exist_ok=True)
            grid.write(folder / ".draft.nrrd", grid.scan.values, compress=False)
            (folder / ".draft.nrrd").replace(copy)
        return str(copy)

    def _require(self, image_id: str) -> None:
        if image_id not in self:
            raise InputError(f"There is no image called {image_id!r}.")

    def _read(self, image_id: str, label: Path, info: dict[str, Any]) -> tuple[np.ndarray, Scan]:
        """A label that names no segments has the values of the bundle's own training data."""
        image = self.source(image_id)
        if segments := [str(segment.get("name")) for segment in info.get("label_info", [])]:
            return read_submission(label, image, segments, self.scheme, self.spatial_dims)
        scan = read_image(image, self.spatial_dims)
        return self.scheme.read(label, scan), scan

    def _meaning_of(self, image_id: str, label: Path, segments: list | None) -> dict[str, Any]:
        """The info with which a submitted label reads. Unnamed values are as in our answers."""
        as_answered = [{"name": name, "idx": n} for n, name in enumerate(self.scheme.names) if n]
        info = {"label_info": segments or as_answered}
        try:
            self._read(image_id, label, info)
        except InputError as error:
            if segments:
                raise
            try:
                self._read(image_id, label, info := {})
            except InputError:
                raise error from None
        return info

    def _to_id(self, file: str) -> tuple[str, str]:
        name = Path(file).name
        return stem(Path(name)), name.removeprefix(stem(Path(name)))

    def _reconcile_datastore(self) -> None:
        self._init_from_datastore_file()
        self.sources = self._find_images()
        known, objects = self._datastore.objects, {}
        for image_id, path in self.sources.items():
            ending = self._to_id(path.name)[1] if path.is_file() else ""
            info = known[image_id].image.info if image_id in known else {}
            objects[image_id] = ImageLabelModel(image=DataModel(ext=ending, info=info))
        labels = Path(self._datastore.label_path(None))
        for file in sorted(labels.glob("*/**/*")):
            tag, *parts = file.relative_to(labels).parts
            name, ending = self._to_id(file.name)
            if is_scan_name(file.name) and (image_id := "/".join([*parts[:-1], name])) in objects:
                earlier = self._datastore.label(image_id, tag)
                if earlier and earlier.ext == ending:
                    objects[image_id].labels[tag] = earlier
                else:
                    objects[image_id].labels.setdefault(tag, DataModel(ext=ending))
        if objects != known:
            self._datastore.objects = objects
            self._update_datastore_file()

    def _find_images(self) -> dict[str, Path]:
        own = {Path(self._datastore.label_path(None)), self.home}
        paths = [path for path in find_scans(self.folder) if own.isdisjoint(path.parents)]
        ids = [self._id_of(path) for path in paths]
        if twice := sorted(name for name, count in Counter(ids).items() if count > 1):
            raise InputError(
                f"Several images in {self.folder} are called {twice[0]!r} apart from their ending, "
                "and would share one label. Rename one."
            )
        return dict(zip(ids, paths, strict=True))

    def _id_of(self, path: Path) -> str:
        if path == self.folder:  # it is itself a series
            return path.name
        return (path.parent.relative_to(self.folder) / stem(path)).as_posix()
