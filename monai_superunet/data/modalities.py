"""Whether a channel is CT, MRI or PET: what its name says, and what its values show."""

import re

import numpy as np

# What a scanner adds to Hounsfield units to store them without a sign.
CT_OFFSET = 1024
_NAMES = {
    "CT": r"(ce|nc|cb|ld)?ct(a|res)?",
    "PET": r"(fdg|psma)?pet|pt|suv(bw)?",
    "MRI": r"mri?|(mri?)?(t[12](w|c|ce|gd|n|f|ir|star)?|(t2)?flair|adc|dwi|hbv|swi|pdw?|stir|dce)",
}
_DICOM_CODES = {"CT": "CT", "PT": "PET", "MR": "MRI"}


def modality_called(name: str) -> str | None:
    """The modality whose name, or one of whose sequences' names, is the whole of `name`."""
    joined = re.sub(r"[\W_]", "", name).casefold()
    return next((kind for kind, words in _NAMES.items() if re.fullmatch(words, joined)), None)


def modality_in(name: str) -> str | None:
    """The one modality that the words of `name` mention. In pt_01, pt is a patient."""
    words = [word for word in re.findall(r"[^\W_]+", name) if word.casefold() != "pt"]
    found = {modality_called(word) for word in (name, *words)} - {None}
    return found.pop() if len(found) == 1 else None


def modality_coded(code: str | None) -> str | None:
    """The name for DICOM's Modality attribute. Others, such as US, keep their codes."""
    return None if code in (None, "", "OT") else _DICOM_CODES.get(str(code), code)


def shows_air(values: np.ndarray) -> bool:
    """Air is about -1000 in CT. MRI, PET and photographs have no such values."""
    return bool(np.mean(values < -500) > 0.01)


def shows_soft_tissue(values: np.ndarray) -> bool:
    """Whether these look like the Hounsfield units of fat and organs, as in a crop with no air."""
    if np.mean(values < -30) < 0.01 or np.mean((values > -200) & (values < 300)) < 0.7:
        return False
    counts, edges = np.histogram(values, np.arange(-205, 300, 10))
    # Subtraction and phase images, which have negative values too, peak at 0.
    return abs(edges[counts.argmax()] + 5) >= 20


def shows_offset_tissue(values: np.ndarray) -> bool:
    """Whether these look like CT that is stored without a sign. MRI's tissues spread far wider."""
    body = values[values > CT_OFFSET - 500] - float(CT_OFFSET)
    if values.min() < 0 or len(body) < 0.01 * values.size:
        return False
    return bool(np.mean((body > -150) & (body < 200)) > 0.7)
