"""The one class that knows where a bundle keeps what."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from monai_superunet.analysis.reference import Reference
from monai_superunet.bundle import locate
from monai_superunet.bundle.config import Config, write_config
from monai_superunet.bundle.entries import FORMAT_VERSION
from monai_superunet.bundle.migration import migrated
from monai_superunet.bundle.network_defs import make_importable
from monai_superunet.data.channels import Channels
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError
from monai_superunet.utils.storage import read_json, write_json

SplitRecord = dict[str, list[dict[str, str]]]
WEIGHTS = Path("models", "model.pt")
REFERENCE = Path("models", "review.safetensors")
LABELS = Path("configs", "labels.json")
SPLIT = Path("docs", "split.json")
RECORD = Path("docs", "training.json")
DATA_LICENCE = Path("docs", "data_license.txt")


@dataclass(frozen=True)
class Bundle:
    """A bundle's folder. One of an older format reads as one of today's, and is left unchanged."""

    root: Path

    @classmethod
    def find(cls, bundle: str | Path) -> "Bundle":
        """A shipped bundle by its name, or any by its folder, if this release can read it."""
        found = cls(locate.find_bundle(bundle))
        version = found.metadata.get("format_version")
        if not isinstance(version, int):
            raise InputError(
                f"{found.root} is not a bundle of monai_superunet: it has no format_version."
            )
        if version > FORMAT_VERSION:
            raise InputError(
                f"{found.root} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade monai_superunet."
            )
        return found

    @classmethod
    def shipped(cls) -> list["Bundle"]:
        return [cls(root) for root in locate.shipped_bundles().values()]

    @property
    def is_shipped(self) -> bool:
        return self.root.parent == locate.SHIPPED

    @property
    def is_current(self) -> bool:
        return self.metadata["format_version"] == FORMAT_VERSION

    @property
    def metadata(self) -> Config:
        if not (self.root / locate.METADATA).is_file():
            raise InputError(f"{self.root} is not a bundle: it has no {locate.METADATA}.")
        metadata = read_json(self.root / locate.METADATA)
        # Format 1 listed the network's paper, and then the data's.
        metadata.setdefault("data_references", metadata.get("references", [])[1:])
        return metadata

    @property
    def spatial_dims(self) -> int:
        return len(self.metadata["network_data_format"]["inputs"]["image"]["spatial_shape"])

    @property
    def scheme(self) -> LabelScheme:
        if (self.root / LABELS).exists():
            return LabelScheme.from_json(read_json(self.root / LABELS))
        names = self.metadata["network_data_format"]["outputs"]["pred"]["channel_def"].values()
        values = read_json(self.config_file("inference"))["label_values"]  # format 1
        return LabelScheme.from_values(list(names), values)

    @property
    def channels(self) -> Channels | None:
        """The channels, where each is a file of its own."""
        config = read_json(self.config_file("inference"))
        return Channels.from_config(config.get("channels"), config.get("label_grid"))

    @property
    def record(self) -> Config:
        """How the weights were made; empty where there are none."""
        return self._optional(RECORD)

    @property
    def split(self) -> SplitRecord:
        return self._optional(SPLIT)

    @property
    def seen_cases(self) -> list[dict[str, str]]:
        """The cases that shaped the weights, with those of their start and their teacher."""
        split, parts = self.split, ("train", "validation", "model_labelled", "inherited")
        return [case for part in parts for case in split.get(part, [])]

    @property
    def seen_fingerprints(self) -> set[str]:
        return {case["fingerprint"] for case in self.seen_cases}

    @property
    def has_weights(self) -> bool:
        return (self.root / WEIGHTS).is_file()

    @property
    def reference(self) -> Reference | None:
        """What the review flag knows of the training data. Format 1 stored none."""
        return Reference.load(self.root / REFERENCE) if (self.root / REFERENCE).is_file() else None

    def weights_file(self) -> Path:
        if self.has_weights:
            return self.root / WEIGHTS
        trained = ", ".join(bundle.root.name for bundle in self.shipped() if bundle.has_weights)
        name = self.root.name if self.is_shipped else self.root
        raise InputError(
            f"The bundle {name} has no trained weights. Train it with `superunet train DATA -o RUN "
            f"--bundle {name}` and use `--bundle RUN`, or choose one that has: {trained}."
        )

    def config_file(self, name: str) -> Path:
        return self.root / "configs" / f"{name}.json"

    def config(self, name: str, *overlays: str) -> Config:
        """`train` or `inference`, with `overlays` applied."""
        files = [self.config_file(one) for one in (name, *overlays)]
        for file in files:
            read_json(file)  # names a damaged file
        return migrated(ConfigParser.load_config_files(files))

    def parser(self, config: Config, overrides: Config | None = None) -> ConfigParser:
        """MONAI's parser of one of this bundle's configs."""
        parser = ConfigParser({"_meta_": self.metadata} | config)
        parser.update({"bundle_root": self.root} | (overrides or {}))
        make_importable(parser["network_def"], self.root)
        return parser

    def write_config(self, name: str, config: Config) -> None:
        write_config(self.config_file(name), config)

    def write_scheme(self, scheme: LabelScheme) -> None:
        write_json(self.root / LABELS, scheme.to_json())

    def update_record(self, changes: Config) -> None:
        write_json(self.root / RECORD, self.record | changes)

    def _optional(self, name: Path) -> Any:
        return read_json(self.root / name) if (self.root / name).is_file() else {}
