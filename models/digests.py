"""Short names for what is cached or has been seen."""

import hashlib


def digest(*parts: object, length: int = 12) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:length]
