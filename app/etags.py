"""Entity tags, by which a write can require that a setting has not changed since it was read."""

import hashlib
import json


def compute_etag(value: object) -> str:
    """Return a strong entity tag for a value that can be serialized as JSON."""
    text = json.dumps(value, sort_keys=True)
    return f'"{hashlib.blake2b(text.encode(), digest_size=12).hexdigest()}"'
