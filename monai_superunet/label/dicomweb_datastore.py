"""The series on a DICOMweb server, whose labels are the DICOM-SEG files on that server."""

import json
import os
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from monailabel.datastore.local import DataModel, ImageLabelModel, LocalDatastore
from pydicom import Dataset, dcmread

from monai_superunet.bundle.files import Bundle
from monai_superunet.data.labels.encoding import name_key
from monai_superunet.errors import InputError
from monai_superunet.io.dicom.headers import references_of
from monai_superunet.io.files import find_scans
from monai_superunet.io.segments import write_segments
from monai_superunet.label.dicomweb import DicomWebServer, file_name
from monai_superunet.label.folder_datastore import FINAL, FolderDatastore

_NOT_IMAGES = {"SEG", "SR", "PR", "KO", "REG", "DOC", "FID", "RWV", "ECG", "AU", "PLAN", "ANN"}
_NOT_IMAGES |= {"RTSTRUCT", "RTPLAN", "RTDOSE", "RTRECORD"}
# OHIF shows these for the next sample, and opens its study.
_SHOWN = ("Modality", "StudyDate", "StudyTime", "PatientID", "StudyInstanceUID")
_DESCRIPTION = "Submitted label, for research only"


class DicomWebDatastore(FolderDatastore):
    """An image's id is its Series Instance UID. A series is downloaded when it is first needed.

    MONAI Label's own datastore lists only CT, downloads dcmqi, and passes over uneven slices.
    """

    def __init__(self, url: str, home: Path, bundle: Bundle) -> None:
        self.server = DicomWebServer(url)
        self.series: dict[str, Dataset] = {}
        self.labels: dict[str, Dataset] = {}
        self._headers: dict[str, Dataset] = {}
        super().__init__(home.parent, home, bundle)

    def source(self, image_id: str) -> Path:
        self._require(image_id)
        scans = find_scans(self._downloaded(self.series[image_id]))
        if len(scans) != 1:
            raise InputError(
                f"The series {image_id} holds {len(scans)} separate images, such as echoes or "
                "scouts. A label needs a series that is one volume or one picture."
            )
        return scans[0]

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        if label_tag != FINAL:
            return super().get_label_uri(label_id, label_tag)
        if label_id not in self.labels:
            return ""
        label = self.labels[label_id]
        return str(self._downloaded(label) / f"{file_name(label.SOPInstanceUID)}.dcm")

    def status(self) -> dict[str, Any]:
        # Every request asks for this, and listing an archive is slow.
        return LocalDatastore.status(self)

    def save_label(
        self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]
    ) -> str:
        """A final label goes to the server as a new DICOM-SEG. Earlier ones stay there."""
        if label_tag != FINAL:
            return super().save_label(image_id, label_filename, label_tag, label_info)
        file = Path(label_filename)
        meaning = self._meaning_of(image_id, file, label_info.get("label_info"))
        mask, scan = self._read(image_id, file, meaning)
        with TemporaryDirectory(dir=self.home) as scratch:
            write_segments("dicom-seg", Path(scratch, "label"), mask, scan, self.scheme.names)
            label = dcmread(Path(scratch, "label"))
        label.SeriesDescription = label.ContentDescription = _DESCRIPTION
        label.ContentTime = datetime.now().strftime("%H%M%S.%f")  # the latest label counts
        for segment in label.SegmentSequence:
            segment.SegmentAlgorithmType = "SEMIAUTOMATIC"
        self.server.store(label)
        self.refresh()
        return image_id

    def add_image(self, *args: Any) -> str:
        raise self._not_ours()

    def remove_image(self, image_id: str) -> None:
        raise self._not_ours()

    def remove_label(self, label_id: str, label_tag: str) -> None:
        if label_tag == FINAL:
            raise self._not_ours()
        super().remove_label(label_id, label_tag)

    def _not_ours(self) -> InputError:
        return InputError(f"Add and remove series with the tools of {self.server.url} itself.")

    def _downloaded(self, series: Dataset) -> Path:
        folder = self.home / ".series" / file_name(series.SeriesInstanceUID)
        # A series may still have been arriving when it was first fetched.
        count = series.get("NumberOfSeriesRelatedInstances") or 1
        if len(list(folder.glob("*.dcm"))) < count:
            self.server.download(series, folder)
        return folder

    def _reconcile_datastore(self) -> None:
        filters = json.loads(os.getenv("MONAI_LABEL_DICOMWEB_SEARCH_FILTER", "{}"))
        listed = self.server.find_series(filters)
        self.series = {s.SeriesInstanceUID: s for s in listed if s.Modality not in _NOT_IMAGES}
        self.sources = dict.fromkeys(self.series, self.home)
        self.labels = self._latest_labels()
        known, objects = self._datastore.objects, {}
        for uid, series in self.series.items():
            info = {key: str(series.get(key, "")) for key in _SHOWN} | {"SeriesInstanceUID": uid}
            objects[uid] = known.get(uid) or ImageLabelModel(image=DataModel(info=info))
            objects[uid].labels.pop(FINAL, None)
            if uid in self.labels:
                objects[uid].labels[FINAL] = DataModel(ext=".dcm")
        self._datastore.objects = objects

    def _latest_labels(self) -> dict[str, Dataset]:
        """The header of each series' latest DICOM-SEG that a person made of our classes."""
        headers = []
        for series in self.server.find_series({"Modality": "SEG"}):
            if (uid := series.SeriesInstanceUID) not in self._headers:
                self._headers[uid] = max(self.server.headers(series), key=_time_of)
            headers.append(self._headers[uid])
        return {
            uid: header
            for header in sorted(filter(self._is_label, headers), key=_time_of)
            for uid in references_of(header).series & self.series.keys()
        }

    def _is_label(self, header: Dataset) -> bool:
        segments = header.get("SegmentSequence") or []
        # Another model's masks, or our own unchecked ones, would be learnt as the truth.
        if any(segment.get("SegmentAlgorithmType") == "AUTOMATIC" for segment in segments):
            return False
        names = {name_key(str(segment.get("SegmentLabel", ""))) for segment in segments}
        return names == set(map(name_key, self.scheme.names[1:]))


def _time_of(header: Dataset) -> tuple[str, str]:
    return str(header.get("ContentDate", "")), str(header.get("ContentTime", ""))
