"""How a traffic split is written down, by the SDK and in `traces`."""

import json
import math
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

DEFAULT_NAME = "default"
KEY_DIGITS = 16
SHARE_DIGITS = 12  # so that 10 of 100, and 1 - 0.9, are the same share


def as_fractions(shares: Mapping[str, Any]) -> dict[str, float] | None:
    """Each version's part of the whole, in order of name. None unless the shares are usable."""
    try:
        weights = {version: float(shares[version]) for version in sorted(shares)}
        total = math.fsum(weights.values())
    except (TypeError, ValueError, OverflowError):
        return None
    if not 0 < total < math.inf or min(weights.values()) < 0:
        return None
    return {version: float(f"{weight / total:.{SHARE_DIGITS}g}") for version, weight in weights.items()}


def shares_text(fractions: Mapping[str, float]) -> str:
    return json.dumps(fractions, separators=(",", ":"), ensure_ascii=False)


def digest(*parts: str) -> bytes:
    return sha256("\0".join(parts).encode(errors="replace")).digest()


def key_hash(name: str, key: str) -> str:
    """What is recorded in place of a key."""
    return digest(name, key).hex()[:KEY_DIGITS]
