"""The names that headers give to units of length."""

_NAMES = {
    1000.0: ("m", "meter", "metre"),
    10.0: ("cm", "centimeter", "centimetre"),
    1.0: ("mm", "millimeter", "millimetre"),
    # The micro sign, the Greek letter, and ImageJ's escape for the first.
    1e-3: ("um", "\u00b5m", "\u03bcm", "\\u00b5m", "micron", "micrometer", "micrometre"),
    1e-6: ("nm", "nanometer", "nanometre"),
    1e-7: ("å", "angstrom"),
    1e-9: ("pm", "picometer", "picometre"),
}


def millimetres_in(unit: str) -> float | None:
    """None for pixels, and for any other word that is not a metric length."""
    name = unit.strip().lower().removesuffix("s")
    return next((length for length, names in _NAMES.items() if name in names), None)
