"""Changes to other libraries, which `st.shutdown` undoes. docs/reference/sdk.md lists them."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook

from spantrial.tracing.report import warn_once

_undo: list[Callable[[], object]] = []
_waiting: dict[str, list[Callable[[ModuleType], object]]] = {}
_MISSING = object()


def replace(owner: object, name: str, new: object) -> None:
    old = vars(owner).get(name, _MISSING)

    def restore() -> None:
        # Another library may have wrapped ours since. Ours then stays, and only passes calls on.
        if vars(owner).get(name) is new:
            delattr(owner, name) if old is _MISSING else setattr(owner, name, old)

    setattr(owner, name, new)
    on_undo(restore)


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Calls of a function or method go to `wrapper`, with the original as its first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    replace(owner, name, wrapped)


def wrap_once(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    """As `wrap`, for a patch that each replay asks for again."""
    if not getattr(getattr(owner, name), "is_wrapped_once", False):
        wrap(owner, name, wrapper)
        getattr(owner, name).is_wrapped_once = True


def when_imported(module: str, patch: Callable[[ModuleType], object]) -> None:
    """Importing each library just to patch it would take seconds."""
    _waiting.setdefault(module, []).append(patch)
    if sys.modules.get(module):
        _apply(module, sys.modules[module])
    else:
        _watch(module)


def on_undo(action: Callable[[], object]) -> None:
    _undo.append(action)


def undo() -> None:
    _waiting.clear()
    while _undo:
        try:
            _undo.pop()()
        except Exception as error:
            warn_once("undo", f"a library could not be restored, and stays patched ({error!r})")


@functools.cache
def _watch(module: str) -> None:
    register_post_import_hook(functools.partial(_apply, module), module)


def _apply(name: str, module: ModuleType) -> None:
    for patch in _waiting.pop(name, ()):
        try:
            patch(module)
        except Exception as error:
            warn_once(name, f"this version of {name} cannot be traced ({error!r})")
