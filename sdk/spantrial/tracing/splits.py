"""`st.split`: which version a user gets."""

import math
from collections.abc import Mapping
from typing import Generic, SupportsFloat, TypeVar

from spantrial.tracing.context.block import ScopeBlock
from spantrial.tracing.context.current import SCOPE_KEY, get_current
from spantrial.tracing.context.scope import NOT_SPLIT, Split, TraceScope, as_id
from spantrial_collector.ingest.splits import DEFAULT_NAME, as_fractions, digest, shares_text
from spantrial_evalrules.errors import InvalidInput, listing

from .report import warn_once

Version = TypeVar("Version")
HASH_BITS = 48  # few enough for any language's floats to hold exactly


class SplitBlock(Generic[Version]):
    """What `st.split` returns: a `with` block that gives the version, and files its traces under it."""

    def __init__(self, version: Version, scope: TraceScope) -> None:
        self._version, self._block = version, ScopeBlock(scope)

    def __eq__(self, other: object) -> bool:
        # Without `with`, `version == "v1"` is false for everyone, and all get the other branch.
        if isinstance(other, str | int):
            warn_once("split block", "st.split gives a version only as `with st.split(...) as version:`")
        return self is other

    __hash__ = object.__hash__

    def __enter__(self) -> Version:
        self._block.__enter__()
        return self._version

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._block.__exit__(kind, error, traceback)

    async def __aenter__(self) -> Version:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)


def split(
    shares: Mapping[Version, SupportsFloat], key: object, *, name: str | None = None
) -> SplitBlock[Version]:
    """Divide traffic between versions: `with st.split({"v1": 90, "v2": 10}, key=user_id) as version: ...`.

    The pick is the same in every process, also with tracing off, and raising a share only moves keys into it.
    In a replay or a suite it gives the `agent_version` under test, if that is one of the versions.

    Args:
        shares: Each version's share, as a percentage, a fraction or any other weight. A share may be 0.
        key: Who gets the version, such as a user's id. Numbers and UUIDs count as their text. With None
            or "", the version with the largest share is given, and the traces are not marked as split.
        name: Splits with different names pick independently.

    Raises:
        InvalidInput: No version can be picked from these shares.
    """
    versions = {as_id(version) or "": version for version in shares} if isinstance(shares, Mapping) else {}
    fractions = as_fractions({text: shares[version] for text, version in versions.items()})
    if fractions is None or "" in versions or len(versions) < len(shares):
        raise InvalidInput(
            "st.split needs each version once, with a share of 0 or more, and some share above 0, "
            f'as in {{"v1": 90, "v2": 10}}; not {shares!r}.'
        )
    name, text = as_id(name) or DEFAULT_NAME, _key_text(key)
    if tested := _version_under_test(versions):
        picked, record = tested, NOT_SPLIT
    elif text is None:
        warn_once("split key", "st.split had no usable key, and gave the version with the largest share")
        picked, record = max(fractions, key=fractions.__getitem__), NOT_SPLIT
    else:
        picked = _pick(fractions, name, text)
        record = Split(name, text, shares_text(fractions), picked)
    return SplitBlock(versions[picked], TraceScope(agent_version=picked, split=record))


def _version_under_test(versions: Mapping[str, object]) -> str | None:
    """A replay or a suite tests one version, so a split inside its agent must not pick another."""
    scope = get_current().get(SCOPE_KEY)
    if not isinstance(scope, TraceScope) or scope.purpose not in ("replay", "trial"):
        return None
    if scope.agent_version not in versions:
        advice = f"to test one of its versions, give that as agent_version: {listing(versions)}"
        warn_once("split in a test", f"st.split picks by its shares in this {scope.purpose}; {advice}")
        return None
    return scope.agent_version


def _pick(fractions: Mapping[str, float], name: str, key: str) -> str:
    """Weighted rendezvous hashing: each version draws an exponential number, and the smallest wins."""

    def draw(version: str) -> float:
        number = int.from_bytes(digest(name, version, key)[: HASH_BITS // 8])
        return -math.log((number + 0.5) / 2**HASH_BITS) / fractions[version]

    return min((version for version, share in fractions.items() if share), key=draw)


def _key_text(key: object) -> str | None:
    """One id is one key, also as Redis's bytes or as the float of a table's column that has gaps."""
    kind = type(key)
    if isinstance(key, bytes):
        key = key.decode(errors="backslashreplace")
    elif isinstance(key, float) and (key.is_integer() or math.isnan(key)):
        key = int(key) if key.is_integer() else None
    elif kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__:
        return None  # its text would be its address
    return as_id(key)
