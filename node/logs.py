"""Log lines hold no patient data: studies and series appear by their numbers in the index."""

import logging


def start_logging(level: int = logging.INFO) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    for package in ("dicom_io", "models", "node", "pipelines"):
        logging.getLogger(package).setLevel(level)
