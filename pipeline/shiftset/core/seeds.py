"""Randomness derived from (seed, name), so that no draw depends on another."""

from hashlib import blake2b


def derive(seed: int, *names: object) -> int:
    """A 63-bit number that depends on the seed and the names alone."""
    text = "\0".join(map(str, (seed, *names)))
    return int.from_bytes(blake2b(text.encode(errors="surrogateescape"), digest_size=8).digest()) >> 1
