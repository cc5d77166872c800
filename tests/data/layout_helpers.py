"""Folders of empty files, which are enough to test pairing by names."""


def touch(folder, *files):
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).touch()
    return folder


def touch_pairs(folder, names):
    return touch(folder, *(f"{role}/{name}.png" for name in names for role in ("images", "masks")))
