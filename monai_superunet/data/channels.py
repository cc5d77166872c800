"""Gathers files into cases of one file for each channel: by a survey, or by a bundle's names."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai_superunet.data import naming
from monai_superunet.data.channel_names import (
    NUMBERED,
    numbered_names,
    split_path,
)
from monai_superunet.errors import InputError, listing
from monai_superunet.io.channels import Channel, ChannelFiles
from monai_superunet.io.files import exists, find_scans, stem

_Gathered = dict[Path, dict[Channel, list[Path]]]


@dataclass(frozen=True)
class Channels:
    """A dataset's or a bundle's channels, in order.

    Attributes:
        grid: the index of the channel on whose grid the labels lie, and so the masks.
    """

    members: tuple[Channel, ...]
    grid: int = 0

    @classmethod
    def from_config(cls, keys: Mapping[str, Any] | None, grid: str | None) -> "Channels | None":
        """From the settings `channels` and `label_grid`; None where a case is one file."""
        if not keys:
            return None
        if grid not in (None, *keys):
            raise InputError(f"label_grid must be one of {', '.join(keys)}, got {grid!r}.")
        members = tuple(Channel(name, str(key)) for name, key in keys.items())
        return cls(members, list(keys).index(grid) if grid else 0)

    def to_config(self) -> dict[str, Any]:
        keys = {channel.name: channel.key for channel in self.members}
        return {"channels": keys, "label_grid": self.names[self.grid]}

    @property
    def names(self) -> list[str]:
        return [channel.name for channel in self.members]

    def __str__(self) -> str:
        return ", ".join(map(_described, self.members))

    def find(self, files: Sequence[Path]) -> tuple[list[ChannelFiles], list[Path]]:
        """The cases among `files`, and the files that are of no channel.

        Raises:
            InputError: if there is no case, or one lacks a channel or has it twice.
        """
        gathered, unused = self.gather(files)
        if not gathered:
            raise InputError(
                f"This bundle takes a file for each of its channels: {self}. None of these is "
                f"named after one: {naming.some(files)}."
            )
        whole = {case for case, own in gathered.items() if len(own) == len(self.members)}
        # With a bundle of t1 and t2, p1/t1_bias is no case of its own.
        for case in [case for case in gathered if case not in whole and case.parent in whole]:
            unused += [file for own in gathered.pop(case).values() for file in own]
        return self.cases(gathered), unused

    def one_case(self, given: Any) -> ChannelFiles:
        """The case in a folder, in a list of files, or in a dictionary of files by channel."""
        if isinstance(given, Mapping):
            if set(given) != set(self.names):
                got = ", ".join(map(str, given))
                raise InputError(f"The channels are {', '.join(self.names)}, got {got}.")
            files = tuple(Path(given[name]) for name in self.names)
            return ChannelFiles(files[self.grid], self.members, files, self.grid)
        paths = [Path(one) for one in (given if isinstance(given, list | tuple) else [given])]
        if missing := [path for path in paths if not exists(path)]:
            raise InputError(f"{missing[0]} does not exist.")
        cases, _ = self.find([f for p in paths for f in (find_scans(p) if p.is_dir() else [p])])
        if len(cases) > 1:
            names = naming.some([case.case.name for case in cases])
            raise InputError(f"These are {len(cases)} cases ({names}). Give one at a time.")
        return cases[0]

    def gather(self, files: Sequence[Path]) -> tuple[_Gathered, list[Path]]:
        """Each case's files by channel, and the other files."""
        gathered: _Gathered = defaultdict(lambda: defaultdict(list))
        unused: list[Path] = []
        keys: dict[Path, dict[str, Channel]] = {}
        for file in files:
            if file.parent not in keys:
                keys[file.parent] = self._keys_beside(file)
            split = split_path(file, keys[file.parent])
            if split and not naming.is_label_name(stem(file)):
                gathered[split[0]][keys[file.parent][split[1]]].append(file)
            else:
                unused.append(file)
        return dict(gathered), unused

    def cases(self, gathered: _Gathered) -> list[ChannelFiles]:
        problems = []
        for case, own in gathered.items():
            if absent := [_described(channel) for channel in self.members if channel not in own]:
                found = naming.some([files[0] for files in own.values()])
                problems.append(f"{case.name} has no {' and no '.join(absent)} beside {found}.")
            problems += [
                f"{case.name} has {channel.name} twice: {files[0]} and {files[1]}."
                for channel, files in own.items()
                if len(files) > 1
            ]
        if problems:
            raise listing(f"Each case needs one file for each channel: {self}.", problems)
        return [
            ChannelFiles(case, self.members, tuple(own[c][0] for c in self.members), self.grid)
            for case, own in gathered.items()
        ]

    def _keys_beside(self, file: Path) -> dict[str, Channel]:
        """What marks each channel in `file`'s folder. Another dataset may number them otherwise."""
        keys = {key: channel for channel in self.members for key in (channel.name, channel.key)}
        declared = numbered_names(file)
        if not declared or all(NUMBERED.fullmatch(name) for name in self.names):
            return keys
        by_name = {channel.name.casefold(): channel for channel in self.members}
        keys = {key: channel for key, channel in keys.items() if key not in declared}
        return keys | {
            key: by_name[name.casefold()]
            for key, name in declared.items()
            if name.casefold() in by_name
        }


def _described(channel: Channel) -> str:
    return channel.name if channel.key == channel.name else f"{channel.name} ({channel.key})"
