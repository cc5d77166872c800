"""Settles a dataset's channels: from a repeated `--images`, or from its files' names."""

from collections.abc import Callable, Sequence
from pathlib import Path

from monai_superunet.data.channel_names import (
    declared_names,
    keys_of,
    known_key,
    numbered_key,
    numbered_names,
)
from monai_superunet.data.channels import Channels
from monai_superunet.io.channels import Channel


def survey_channels(files: Sequence[Path]) -> Channels | None:
    """The channels that every one of `files` is named after, if some case has several."""
    # In ct/case_0001 the number is a case's, and in nnU-Net's CT_12_0001 the word is.
    declared = bool(files and declared_names(files[0]))
    for key_of in (numbered_key, known_key) if declared else (known_key, numbered_key):
        keys = _keys(files, key_of)
        if len(keys) > 1:
            channels = _named(keys, files[0])
            if any(len(own) > 1 for own in channels.gather(files)[0].values()):
                return channels
    return None


def given_channels(groups: Sequence[Sequence[Path]]) -> Channels:
    """The channels of a repeated `--images`, whose files are `groups`."""
    return _named(keys_of(groups), groups[0][0])


def _keys(files: Sequence[Path], key_of: Callable[[Path], str | None]) -> list[str]:
    keys: dict[str, str] = {}
    for file in files:
        if (key := key_of(file)) is None:
            return []
        keys.setdefault(key.casefold(), key)
    return [keys[key] for key in sorted(keys)]


def _named(keys: Sequence[str], file: Path) -> Channels:
    declared = numbered_names(file)
    return Channels(tuple(Channel(declared.get(key, key), key) for key in keys))
