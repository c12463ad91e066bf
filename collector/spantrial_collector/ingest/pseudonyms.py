"""What stands for an id that a mask would change. The SDK and the collector make the same of one key."""

import hmac

PSEUDONYM_PREFIX = "masked-"


def pseudonym(key: bytes, text: str) -> str:
    return PSEUDONYM_PREFIX + hmac.digest(key, text.encode(), "sha256").hex()[:24]
