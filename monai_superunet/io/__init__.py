"""One file in or out: pictures, NIfTI, NRRD and DICOM."""
