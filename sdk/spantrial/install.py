"""The light install, from ./sdk, has all of the code and only the dependencies of tracing."""

import contextlib
import sys
from collections.abc import Callable
from importlib.util import find_spec

# An app may have any one of these for its own use.
_ONLY_IN_THE_WHOLE = ("click", "duckdb", "genai_prices", "jinja2", "pyarrow", "scipy")
_NEED_THE_WHOLE = ("cli", "client", "demo", "evals", "mcp", "query", "rules", "stats", "trials")


class NeedsWholeInstall(ImportError):
    """Raised in place of an error about some dependency that the user has never heard of."""


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        package, _, module = name.partition(".")
        if package == "spantrial" and module in _NEED_THE_WHOLE:
            raise NeedsWholeInstall(
                f"{name} is not part of the light install; run `pip install .` in a clone of spantrial."
            )


def guard_light_install() -> None:
    if not all(name in sys.modules or find_spec(name) for name in _ONLY_IN_THE_WHOLE):
        sys.meta_path.insert(0, _Finder)


def available(names: list[str], load: Callable[[str], object]) -> list[str]:
    """For `dir`, since `help` and debuggers load every name that it gives."""
    if _Finder not in sys.meta_path:
        return names
    found = []
    for name in names:
        with contextlib.suppress(NeedsWholeInstall):
            load(name)
            found.append(name)
    return found
