"""What stands for an id that a mask would change. The SDK and the collector make the same of one key."""

import hashlib
import hmac

PSEUDONYM_PREFIX = "masked-"
FOLDER_KEY_PREFIX = "spantrial-folder-"  # of a key that was made for a data folder
MARK_DIGITS = 8


def pseudonym(key: bytes, text: str) -> str:
    return prefix_of(key) + hmac.digest(key, text.encode(), "sha256").hex()[:24]


def prefix_of(key: bytes) -> str:
    """A folder's key marks its pseudonyms, so that an erasure can tell if the store has another folder's."""
    is_marked = key.startswith(FOLDER_KEY_PREFIX.encode())
    return PSEUDONYM_PREFIX + hashlib.sha256(key).hexdigest()[:MARK_DIGITS] * is_marked
