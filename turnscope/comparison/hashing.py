"""Content hashes of the values in a suite."""

import hashlib

from turnscope.storage.serialization import encode_json

HASH_CHARACTERS = 32


def compute_hash(value: object) -> str:
    """Hash the JSON form of `value`. Key order is significant, since a model sees it in schemas and tools."""
    return hashlib.sha256(encode_json(value)).hexdigest()[:HASH_CHARACTERS]
