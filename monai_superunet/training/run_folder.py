"""Where a run goes, and whether it begins there or goes on."""

from dataclasses import dataclass
from pathlib import Path

from monai_superunet.errors import InputError
from monai_superunet.utils.storage import is_free, write_text

_MARK = ".superunet-run"


@dataclass(frozen=True)
class RunFolder:
    """A run's folder.

    Attributes:
        resumes: whether it holds a run that has begun, and that is to go on.
    """

    path: Path
    resumes: bool

    @classmethod
    def check(cls, path: Path, resume: bool) -> "RunFolder":
        """Decide whether to resume, and refuse a folder that training would overwrite."""
        if is_free(path) or (resume and (path / _MARK).exists()):
            return cls(path, resume and has_begun(path))
        if (path / _MARK).exists():
            raise InputError(f"{path} already holds a run. Add --resume, or choose a new folder.")
        raise InputError(f"{path} is not empty, and is not a run. Choose a new folder.")

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.pt"

    @property
    def weights(self) -> Path:
        return self.path / "models" / "model.pt"

    def claim(self) -> None:
        write_text(self.path / _MARK, "This folder is a training run of monai_superunet.\n")


def has_begun(path: Path) -> bool:
    """Whether a run's settings are stored in `path`. Its metadata is the last of them."""
    return (path / _MARK).exists() and (path / "configs" / "metadata.json").exists()
