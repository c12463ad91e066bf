"""What a task file holds beside its tasks: its graders and its stubs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spantrial_evalrules.errors import InvalidInput, listing

# Other tools' files have such keys too, and mean other things by them.
MARK = {"format": "spantrial.tasks", "version": 1}
KEYS = ("name", "graders", "stubs", "tasks")


def settings_in(document: object) -> dict[str, Any]:
    """Those of a file whose top is `document`; none unless it has the mark of ours."""
    if not isinstance(document, dict) or document.get("format") != MARK["format"]:
        return {}
    if str(document.get("version", 1)) != str(MARK["version"]):
        raise InvalidInput(
            f"It has format version {document['version']!r} and this release reads {MARK['version']}; "
            "upgrade spantrial."
        )
    if unknown := [key for key in document if key not in (*MARK, *KEYS)]:
        raise InvalidInput(f"There is no key {unknown[0]!r}; the keys are {listing(KEYS)}.")
    graders = document.get("graders") or []
    return {"graders": graders if isinstance(graders, list) else [graders], "stubs": document.get("stubs")}


def for_file(graders: list[Any], stubs: Any, source: Path, target: Path) -> dict[str, Any]:
    """The settings of a suite whose paths are relative to `source`, for a file in `target`."""

    def moved(item: Any) -> Any:
        if isinstance(item, Mapping) and "python" in item:
            return {**item, "python": moved(item["python"])}
        if not isinstance(item, str | os.PathLike):
            return item
        file, suffix, name = os.fspath(item).rpartition(".py:")
        if not (suffix or name.endswith((".py", ".yaml", ".yml"))):
            return item
        path = Path(os.path.relpath(source / (f"{file}.py" if suffix else name), target)).as_posix()
        return f"{path}:{name}" if suffix else path

    if not isinstance(stubs, Mapping):
        stubs = list(map(moved, stubs)) if isinstance(stubs, list | tuple) else moved(stubs)
    settings = {"graders": list(map(moved, graders)), "stubs": stubs}
    if _has_code(settings):
        raise InvalidInput(
            "A file cannot hold a function; name the suite's graders and stubs as FILE.py:NAME."
        )
    return {key: value for key, value in settings.items() if value not in (None, [])}


def _has_code(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_has_code, [*value, *value.values()]))
    return (
        any(map(_has_code, value)) if isinstance(value, list) else callable(value) or hasattr(value, "check")
    )
