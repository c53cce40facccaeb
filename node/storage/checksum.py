"""A mark in a DICOM file's preamble that says that the file is whole, and who sent it.

With it the file alone is proof of receipt, so the index need not be synced for every instance.
"""

import os
from pathlib import Path

import xxhash

_MARK, _PREAMBLE_BYTES, _DIGEST_LETTERS = b"jawnode1", 128, 32


def seal(path: Path, sender: str, digest: str) -> None:
    """`digest` is of all that follows the preamble. Afterwards the content would survive a power cut.

    Each sender's thread syncs its own file: the file system makes one journal commit of those that wait together.
    """
    descriptor = os.open(path, os.O_WRONLY)
    try:
        os.pwrite(descriptor, (_MARK + f"{digest}{sender}".encode()).ljust(_PREAMBLE_BYTES, b"\0"), 0)
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sealed_by(path: Path) -> str | None:
    """The sender, or None if the file was never sealed or did not reach the disk whole."""
    with path.open("rb") as file:
        preamble = file.read(_PREAMBLE_BYTES)
        if not preamble.startswith(_MARK):
            return None
        digest = xxhash.xxh3_128()
        while chunk := file.read(2**20):
            digest.update(chunk)
    stated = preamble.removeprefix(_MARK).rstrip(b"\0").decode(errors="replace")
    return stated[_DIGEST_LETTERS:] if stated[:_DIGEST_LETTERS] == digest.hexdigest() else None
