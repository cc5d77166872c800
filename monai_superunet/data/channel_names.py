"""Where a file's path names its channel, and which case is left without that name."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import product
from pathlib import Path

from monai_superunet.data import naming
from monai_superunet.data.modalities import modality_called
from monai_superunet.errors import InputError
from monai_superunet.io.dicom.series import SERIES_ENDING
from monai_superunet.io.files import stem
from monai_superunet.utils.storage import read_json

NUMBERED = re.compile(r"000\d")
_WORD = re.compile(r"[^\W_]+")
_STAINS = re.compile(
    r"(ch|channel)[ _-]?\d+|dapi|hoechst|[cgry]fp|mcherry|fitc|tritc|cy[357]", re.I
)
# As in p1/CT/image/, a channel's folder may lie this far above its file.
_FOLDERS = 3


def numbered_key(file: Path) -> str | None:
    """nnU-Net's number of a channel, which ends the file's name."""
    case, _, number = stem(file).rpartition("_")
    return number if case and NUMBERED.fullmatch(number) else None


def known_key(file: Path) -> str | None:
    """The words of `file`'s path that name a modality, a sequence or a stain."""
    keys = [*(key for key, _ in _in_name(file)), *(key for key, _ in _in_folders(file))]
    return next((key for key in keys if modality_called(key) or _STAINS.fullmatch(key)), None)


def split_path(file: Path, keys: Collection[str]) -> tuple[Path, str] | None:
    """The case of `file` and the one of `keys` that marks it, whatever their letter case."""
    wanted = {key.casefold(): key for key in keys}
    named = [(key, rest) for key, rest in _in_name(file) if key.casefold() in wanted]
    folders = [(key, folder) for key, folder in _in_folders(file) if key.casefold() in wanted]
    if not named and not folders:
        return None
    key, rest = named[0] if named else (folders[0][0], stem(file))
    dropped = {len(folder.parts) - 1 for _, folder in folders}
    parent = Path(
        *(part for n, part in enumerate(_absolute(file).parent.parts) if n not in dropped)
    )
    if not naming.without_roles(rest) or rest == parent.name:
        return parent, wanted[key.casefold()]
    return parent / rest, wanted[key.casefold()]


def keys_of(groups: Sequence[Sequence[Path]]) -> list[str]:
    """What sets each group of files apart, such that the rest of their paths pairs them."""
    best: tuple[tuple[int, int], Sequence[str]] = ((0, 0), ())
    for keys in product(*(_shared_keys(group, groups) for group in groups)):
        splits = [[split_path(file, keys) for file in group] for group in groups]
        cases = [
            {split[0] for split in own if split and split[1] == key}
            for own, key in zip(splits, keys, strict=True)
        ]
        score = len(set.intersection(*cases)), -len("".join(keys))
        if score[0] and score > best[0]:
            best = score, keys
    if not best[1]:
        raise InputError(
            "Each --images is a channel, and their files cannot be matched: "
            f"{naming.some([group[0] for group in groups], 5)}. A case's paths must differ only in "
            "a folder, or in the start or the end of the file's name."
        )
    return list(best[1])


def declared_names(file: Path) -> dict[int, str]:
    """The channels' names in the nnU-Net or Decathlon `dataset.json` above `file`."""
    for folder in _absolute(file).parents[:2]:
        path = folder / "dataset.json"
        # COCO files have this name too, and are slow to parse.
        if path.is_file() and re.search(rb'"(channel_names|modality)"\s*:\s*\{', path.read_bytes()):
            listed = read_json(path)
            names = listed.get("channel_names", listed.get("modality"))
            pairs = names.items() if isinstance(names, dict) else ()
            # A name goes into a config, where other characters could be code.
            plain = {n: re.sub(r"[^\w+-]+", " ", str(name)).strip(" _") for n, name in pairs}
            return {int(n): name for n, name in plain.items() if n.isdecimal() and name}
    return {}


def numbered_names(file: Path) -> dict[str, str]:
    """nnU-Net's names by their files' numbers. It lets several channels share a name."""
    declared = declared_names(file)
    names = [name.casefold() for name in declared.values()]
    return {
        f"{number:04}": name if names.count(name.casefold()) == 1 else f"{name} {number}"
        for number, name in declared.items()
    }


def _shared_keys(group: Sequence[Path], groups: Sequence[Sequence[Path]]) -> list[str]:
    """The keys that every file of `group` has, and not every file of the others."""

    def of(files: Sequence[Path]) -> set[str]:
        places = ((*_in_name(file), *_in_folders(file)) for file in files)
        return set.intersection(*({key.casefold() for key, _ in own} for own in places))

    shared = of(group) - set.intersection(*map(of, groups))
    keys = (key for key, _ in (*_in_name(group[0]), *_in_folders(group[0])))
    return list(dict.fromkeys(key for key in keys if key.casefold() in shared))


def _in_name(file: Path) -> Iterator[tuple[str, str]]:
    """Each run of words that ends or starts the file's name, longest first, with the rest."""
    name = stem(file)
    if file.name.endswith(SERIES_ENDING):
        name = re.sub(r"^\d+_", "", name)  # each series of a case has its own number
    words = list(_WORD.finditer(name))
    # CT_image is CT.
    last = len(words) - (len(words) > 1 and naming.folder_role(words[-1][0]) == "image")
    for end in dict.fromkeys((len(words), last)):
        for word in words[:end]:
            yield name[word.start() : words[end - 1].end()], name[: word.start()].rstrip(" _.-")
    for word in reversed(words[:-1]):
        yield name[words[0].start() : word.end()], name[word.end() :].lstrip(" _.-")


def _in_folders(file: Path) -> Iterator[tuple[str, Path]]:
    """The name of each nearby folder, with and without a word such as images, and the folder."""
    for folder in _absolute(file).parents[:_FOLDERS]:
        words = [word for word in _WORD.findall(folder.name) if not naming.folder_role(word)]
        whole = "_".join(_WORD.findall(folder.name))
        yield from ((key, folder) for key in dict.fromkeys((whole, "_".join(words))) if key)


def _absolute(file: Path) -> Path:
    return Path(os.path.abspath(file))  # noqa: PTH100 (links keep their names)
