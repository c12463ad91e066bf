"""Arrow without pandas, which pyarrow imports wherever it is installed, at half a second a process.

After `defer_pandas`, pyarrow still imports it to guess the type of a Python value, in `to_numpy`, and for
expressions, joins and groups. So name the type, use `to_numpy` from here, and leave the rest to DuckDB.
"""

import sys
import threading
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa


def to_numpy(column: pa.Array | pa.ChunkedArray) -> npt.NDArray[Any]:
    """Numbers or booleans, with no nulls. The result is read-only."""
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.uint8())).view(bool)
    return np.from_dlpack(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)


class _HidePandas:
    """An import finder for which, on one thread, pandas is not installed."""

    thread: int | None = None

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas" and self.thread == threading.get_ident():
            raise ModuleNotFoundError(name=name)


@cache
def defer_pandas() -> None:
    """Until the program imports pandas itself, pyarrow does not look for it. No value can be pandas' yet."""
    lookup = getattr(pa.lib, "_pandas_api", None)
    if lookup is None or "pandas" in sys.modules or not find_spec("pandas"):
        return
    from wrapt import register_post_import_hook

    def look_again(_: object) -> None:
        with suppress(ImportError):  # too old for pyarrow
            lookup.pd  # noqa: B018

    # It stays in place: removing it could make another thread's import skip a finder.
    sys.meta_path.insert(0, hider := _HidePandas())
    hider.thread = threading.get_ident()
    try:
        lookup.have_pandas  # noqa: B018  pyarrow remembers the answer
    finally:
        hider.thread = None
    register_post_import_hook(look_again, "pandas")
