"""Findings as DICOM objects, each in a series of its own in the source study."""
