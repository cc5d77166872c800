"""Which values a set of masks holds. Nothing here says what they mean."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from monai_superunet.data.labels.encoding import match_paints, sharpen_or_refuse
from monai_superunet.data.labels.smoothing import Sharpened, is_painted, sharpen
from monai_superunet.data.labels.values import (
    CLASS_NUMBERS_BELOW,
    count_border,
    count_values,
    is_colour,
    pixel_values,
    shown_colours,
)
from monai_superunet.io.scan import Scan

# Up to this many exact values are classes. Only more can be taken for smoothing.
FEW = 8
_MOST_KEPT = 300


@dataclass(frozen=True)
class Tally:
    """How many of a file's pixels have each value, in all and along its border."""

    path: Path
    pixels: dict[float, int]
    border: dict[float, int]

    def renamed(self, values: Mapping[float, float]) -> "Tally":
        pixels, border = (
            {values[v]: n for v, n in side.items()} for side in (self.pixels, self.border)
        )
        return Tally(self.path, pixels, border)


@dataclass(frozen=True)
class MaskProfile:
    """One file, in each way that it could be read.

    Attributes:
        exact: by its values as they are, unless it is lossy.
        indexed: by its palette's indices, whose colours are in `palette`.
        cut: by base (0) and paint (1), if it is two `paints` with smoothed edges.
        painted: whether its values fill regions, as against lying on slopes.
    """

    spatial_dims: int
    exact: Tally | None = None
    indexed: Tally | None = None
    palette: dict[float, float] = field(default_factory=dict)
    cut: Tally | None = None
    paints: Sharpened | None = None
    painted: bool = True


@dataclass(frozen=True)
class MaskValues:
    """All the masks of a dataset, read in one way.

    Attributes:
        palette: each index's colour, if palette pictures are read by index.
        smoothed: whether smoothed or compressed files were sharpened.
        edge_levels: whether several exact values lie only along edges, as smoothing would.
        blurred: files that are neither classes nor one smoothed structure. `files` lacks them.
    """

    files: Sequence[Tally] = ()
    spatial_dims: int = 2
    palette: Mapping[float, float] = field(default_factory=dict)
    smoothed: bool = False
    edge_levels: bool = False
    blurred: Sequence[Tally] = ()

    def present(self) -> set[float]:
        return {value for file in self.files for value in file.pixels}

    def border(self, ignoring: Collection[float] = (), share: float = 0.5) -> float | None:
        """The value, if any, that fills over `share` of the border of the average file."""
        shares: dict[float, float] = {}
        for file in self.files:
            total = sum(file.border.values())
            for value in file.border.keys() - set(ignoring):
                shares[value] = shares.get(value, 0) + file.border[value] / total
        most = max(shares, key=shares.__getitem__, default=None)
        return most if most is not None and shares[most] > share * sum(shares.values()) else None


def profile_mask(path: Path, mask: Scan) -> MaskProfile:
    colours = shown_colours(mask)
    if mask.lossy:
        return _with_paints(MaskProfile(2, painted=False), path, sharpen_or_refuse(colours))
    values = pixel_values(mask, colours)
    counts = count_values(values)
    profile = MaskProfile(mask.spatial_dims, Tally(path, _few(counts), _few(count_border(values))))
    if mask.indices is not None:
        indices = mask.indices
        colour = np.zeros(256, values.dtype)
        colour[indices.T] = values.T
        indexed = Tally(path, count_values(indices), count_border(indices))
        palette = {index: colour[int(index)].item() for index in indexed.pixels}
        profile = replace(profile, indexed=indexed, palette=palette)
    small_numbers = all(isinstance(v, int) and v < CLASS_NUMBERS_BELOW for v in counts)
    if mask.spatial_dims == 3 or small_numbers or is_painted(values, counts):
        return profile
    profile = replace(profile, painted=False)
    return _with_paints(profile, path, sharp) if (sharp := sharpen(colours)) else profile


def mask_values(
    profiles: Sequence[MaskProfile], known: Collection[float] = (), *, complete: bool = False
) -> MaskValues:
    """The one way to read all these files.

    Args:
        known: values that already have a meaning.
        complete: whether `known` has the only class, so that other values on edges are smoothing.
    """
    dims = max((profile.spatial_dims for profile in profiles), default=2)
    if palette := _shared_palette(profiles, set(known)):
        return MaskValues([own for p in profiles if (own := p.indexed or p.exact)], dims, palette)
    levels = {value for p in profiles if p.cut and p.exact for value in p.exact.pixels}
    edge_levels = 4 < len(levels) <= FEW
    unexplained = len(levels - set(known)) > 1  # one may be the background
    soft = unexplained and (len(levels) > FEW or (edge_levels and complete))
    cut = [p for p in profiles if p.cut and (soft or not p.exact)]
    whole = [p for p in profiles if p.exact and not (p.cut and soft)]
    blurred = _blurred(whole, known)
    files = [p.exact for p in whole if p.exact and p.exact.path not in blurred]
    values = {*known, *(value for file in files for value in file.pixels)}
    # Solid paints go first, since they show which paints there are.
    for profile in sorted(cut, key=lambda p: not (p.paints and p.paints.solid)):
        if (paints := profile.paints) and profile.cut:
            matches = match_paints(paints, values, anywhere=not paints.solid)
            seen = [paints.base, paints.paint or 0]
            ends = [a if b is None else b for a, b in zip(seen, matches, strict=False)]
            files.append(profile.cut.renamed(dict(enumerate(ends))))
            values.update(ends)
    return MaskValues(files, dims, {}, bool(cut), edge_levels and not soft, list(blurred.values()))


def _with_paints(profile: MaskProfile, path: Path, sharp: Sharpened) -> MaskProfile:
    marked = sharp.marked.view(np.uint8)
    painted = int(np.count_nonzero(marked))
    pixels: dict[float, int] = {v: n for v, n in enumerate([marked.size - painted, painted]) if n}
    paints = replace(sharp, marked=np.empty(0, bool))  # a survey keeps no pixels
    return replace(profile, cut=Tally(path, pixels, count_border(marked)), paints=paints)


def _few(counts: dict[float, int]) -> dict[float, int]:
    """Of more values than there can be classes, the rarest are counted as one."""
    ranked = Counter(counts).most_common()
    kept, rest = dict(ranked[:_MOST_KEPT]), ranked[_MOST_KEPT:]
    return kept | ({rest[0][0]: sum(count for _, count in rest)} if rest else {})


def _blurred(profiles: Sequence[MaskProfile], known: Collection[float]) -> dict[Path, Tally]:
    files = [
        p.exact
        for p in profiles
        if p.exact and not p.painted and len(p.exact.pixels.keys() - set(known)) > FEW
    ]
    # Classes can be too narrow to look painted, but then the same numbers recur, without gaps.
    kinds = {frozenset(file.pixels) for file in files}
    if len(files) > 1 and kinds == {frozenset(range(min(len(files[0].pixels), 255)))}:
        return {}
    return {file.path: file for file in files}


def _shared_palette(profiles: Sequence[MaskProfile], known: set[float]) -> dict[float, float]:
    """Each index's colour, if the indices are the values: all files agree, and black is 0."""
    pairs = {pair for profile in profiles for pair in profile.palette.items()}
    palette, colours = dict(pairs), {colour for _, colour in pairs}
    repeats = any(len(set(p.palette.values())) < len(p.palette) for p in profiles)
    if len(palette) < len(pairs) or (len(colours) < len(pairs) and not repeats):
        return {}
    if (0 in colours and palette.get(0) != 0) or any(p.cut and not p.exact for p in profiles):
        return {}
    plain = {v for p in profiles if p.exact and not p.indexed for v in p.exact.pixels}
    if not all(value in palette or value in range(CLASS_NUMBERS_BELOW) for value in plain):
        return {}
    if any(p.cut and p.indexed and len(p.palette) > FEW for p in profiles):
        return {}
    by_index, by_colour = len(known & palette.keys()), len(known & colours)
    if by_index != by_colour:
        return palette if by_index > by_colour else {}
    # Programs put greys in a palette to save space, and its indices then mean nothing.
    return palette if repeats or any(map(is_colour, colours)) else {}
