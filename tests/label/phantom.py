"""A generated CT series, with an organ on the patient's right and a lesion inside it."""

import numpy as np

from tests.io.dicom_files import save_series

SIZE = (80, 64, 20)


def hounsfield():
    """In (x, y, z) order. No mirror image of it is the same."""
    points = np.moveaxis(np.indices(SIZE), 0, -1)
    values = np.full(SIZE, -1000.0)
    for centre, radii, value in [
        ((40, 32, 10), (37, 28, 99), 30),
        ((27, 27, 9), (16, 13, 6), 110),
        ((23, 25, 10), (6, 6, 3), 200),
    ]:
        values[np.linalg.norm((points - centre) / radii, axis=-1) < 1] = value
    return values + np.random.default_rng(0).normal(0, 12, SIZE) * (values > -1000)


def save_phantom(folder, heights=None, **tags):
    usual = {
        "RescaleIntercept": -1024,
        "RescaleSlope": 1,
        "WindowCenter": 60,
        "WindowWidth": 400,
        "SliceThickness": 2,
        "PatientName": "Phantom",
        "StudyDate": "20260101",
        "SeriesDescription": "Generated",
        "SeriesNumber": 1,
    }
    heights = 2.0 * np.arange(SIZE[2]) if heights is None else heights
    pixels = (hounsfield().T + 1024).astype(np.uint16)
    return save_series(folder, heights, pixels=pixels, **usual | tags)
