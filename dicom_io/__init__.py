"""DICOM in and out. Knows no anatomy, model or database."""
