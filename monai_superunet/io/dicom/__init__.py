"""DICOM in and out. pydicom is imported only once a DICOM file is met."""
