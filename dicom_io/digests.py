"""The digest from which fingerprints, result IDs and UIDs are made. Stored results depend on its values."""

import hashlib


def digest_of(value: object) -> str:
    """In hexadecimal. The value's repr must be the same in every process."""
    return hashlib.sha256(repr(value).encode()).hexdigest()
