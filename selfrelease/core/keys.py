"""Short hashes that identify values."""

import hashlib
import json

_canonical = json.JSONEncoder(sort_keys=True, check_circular=False)


def key_of(*parts: object) -> str:
    """A hash of JSON values. The order of a mapping's keys makes no difference."""
    return hashlib.sha256(_canonical.encode(parts).encode()).hexdigest()[:32]
