"""A connection to a DICOMweb server, whose faults are plain sentences without credentials."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset

from monai_superunet.errors import InputError

# MONAI Label's own names for them.
USERNAME, PASSWORD = "MONAI_LABEL_DICOMWEB_USERNAME", "MONAI_LABEL_DICOMWEB_PASSWORD"
_TIMEOUT = (10, 120)  # seconds to connect, and between two pieces of an answer


class ServerError(InputError):
    """The server is down or refuses us, which is no fault of any one series."""


class _Session(requests.Session):
    def request(self, *args: Any, **kwargs: Any) -> requests.Response:
        return super().request(*args, **kwargs | {"timeout": _TIMEOUT})


class DicomWebServer:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if "@" in url or parts.query:
            raise InputError(
                f"A DICOMweb address may hold no password or token. Set {USERNAME} and {PASSWORD}."
            )
        self.url, self.session = url.rstrip("/"), _Session()
        if USERNAME in os.environ:
            self.session.auth = (os.environ[USERNAME].encode(), os.getenv(PASSWORD, "").encode())
        with self.explaining():
            # Not every server takes an upload in chunks.
            self._client = DICOMwebClient(self.url, self.session, chunk_size=2**30)
        self._client.set_http_retry_params(retry=False)

    def check(self) -> None:
        with self.explaining():
            self._client.search_for_series(limit=1)

    def find_series(self, filters: dict[str, Any]) -> list[Dataset]:
        fields = ["StudyInstanceUID", "PatientID", "StudyDate", "NumberOfSeriesRelatedInstances"]
        with self.explaining():
            found = self._client.search_for_series(
                search_filters=filters, fields=fields, get_remaining=True
            )
            return [Dataset.from_json(series) for series in found]

    def headers(self, series: Dataset) -> list[Dataset]:
        with self.explaining():
            found = self._client.retrieve_series_metadata(*_uids(series))
            return [Dataset.from_json(one, lambda *_: None) for one in found]

    def download(self, series: Dataset, folder: Path) -> None:
        """Fill `folder` with the series, a file an instance. A kill leaves no half of one."""
        folder.parent.mkdir(parents=True, exist_ok=True)
        as_stored = (("application/dicom", "*"),)
        with TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
            (draft := Path(scratch, "new")).mkdir()
            with self.explaining():
                for one in self._client.retrieve_series(*_uids(series), media_types=as_stored):
                    one.save_as(draft / f"{file_name(one.SOPInstanceUID)}.dcm")
            if folder.exists():
                folder.rename(Path(scratch, "old"))
            draft.rename(folder)

    def store(self, instance: Dataset) -> None:
        with self.explaining():
            answer = self._client.store_instances([instance])
        if answer.get("FailedSOPSequence"):
            raise ServerError(f"The DICOMweb server at {self.url} did not store the label.")

    @contextmanager
    def explaining(self) -> Iterator[None]:
        name = f"The DICOMweb server at {self.url}"
        try:
            yield
        except requests.HTTPError as error:
            status = error.response.status_code
            advice = {
                401: f" Set {USERNAME} and {PASSWORD} to an account on it.",
                403: f" The account in {USERNAME} may not do this.",
                404: " Check the address. Orthanc's ends in /dicom-web.",
            }.get(status, "")
            raise ServerError(
                f"{name} answered {status} {error.response.reason}.{advice}"
            ) from None
        except requests.exceptions.SSLError:
            raise ServerError(
                f"{name} has no certificate that is trusted here. If it is your hospital's own, "
                "set REQUESTS_CA_BUNDLE to its authority's file."
            ) from None
        except (requests.ConnectionError, requests.Timeout):
            raise ServerError(f"{name} does not answer. Check that it is running.") from None
        except (requests.RequestException, ValueError):
            raise ServerError(f"{name} does not speak DICOMweb. Check the address.") from None


def file_name(uid: str) -> str:
    """A UID is digits and dots, but a server need not enforce that."""
    return "".join(letter if letter.isalnum() or letter == "." else "_" for letter in uid).lstrip(
        "."
    )


def _uids(series: Dataset) -> tuple[str, str]:
    return series.StudyInstanceUID, series.SeriesInstanceUID
