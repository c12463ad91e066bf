"""Task files: JSON, JSON Lines, YAML and CSV."""

import contextlib
import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from spantrial.tracing.capture.values import to_json
from spantrial.trials.output_files import write
from spantrial.trials.recorded import opening_request
from spantrial.trials.suite_settings import MARK, settings_in
from spantrial.trials.task_promptfoo import FILE_PREFIX, expanded
from spantrial.trials.task_records import COLUMNS_HINT, NAMES, PROMPTFOO_COLUMNS, Columns, key_name, task_from
from spantrial.trials.tasks import SHORT_HASH, Task, content_hash
from spantrial_evalrules.errors import InvalidInput, listing
from spantrial_evalrules.userfiles import FilePath, read_csv, read_text
from spantrial_evalrules.userfiles.documents import TEXT_KEYS, parse_json, parse_yaml
from spantrial_evalrules.userfiles.tables import CsvRow

FORMATS = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".yaml": "yaml",
    ".yml": "yaml",
    ".csv": "csv",
    ".tsv": "csv",
}
LINE_WIDTH = 110

Entry = tuple[str, Any]  # where it is in the file, and what it holds
_TASK_LISTS = ("tasks", "tests", "goldens", "samples", "examples", "data")
_HAS_RECORDINGS = re.compile(r"^[ -]*recorded_turns:", re.MULTILINE)
_log = logging.getLogger("spantrial")


def read_tasks(path: FilePath, columns: Columns) -> dict[str, Any]:
    """The fields of the EvalSet at `path`. Those of its tasks may be in the user's own `columns`."""
    kind = _format(path)
    source = _read_rows(path, columns) if kind == "csv" else read_text(path)
    name, settings = Path(path).stem, {}
    try:
        if not isinstance(source, str):
            entries = [(f"line {row.line}", _from_cells(row.cells, columns)) for row in source]
        elif kind == "jsonl":
            entries = list(_lines(source))
            if entries and (settings := settings_in(entries[0][1])):
                name = str(entries.pop(0)[1].get("name") or name)
        else:
            is_ours = _HAS_RECORDINGS.search(source)
            document = (
                parse_json(source) if kind == "json" else parse_yaml(source, _is_text if is_ours else None)
            )
            settings, (name, entries) = settings_in(document), _listed(document, Path(path))
        if not entries:
            raise InvalidInput("It holds no tasks.")
        tasks = [_task(*entry, columns) for entry in entries]
        for field in (field for field, names in columns.items() if names):
            if all(getattr(task, field) in (None, "") for task in tasks):
                raise InvalidInput(f"No task has {listing(columns[field])}, which is named as a column.")
        return {"name": name, "tasks": _with_distinct_ids(tasks, path), **settings}
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None


def write_tasks(
    name: str, suite: Sequence[Task], settings: dict[str, Any], path: FilePath, *, overwrite: bool
) -> None:
    """Write `suite` to `path` with its `name` and `settings`; `overwrite` is as for `EvalSet.save`."""
    kind = _format(path)
    if kind == "csv":
        raise InvalidInput("CSV cannot keep the types of a task's values; save as .json, .jsonl or .yaml.")
    tasks = [json.loads(to_json(task.to_dict())) for task in suite]
    for task, entry in zip(suite, tasks, strict=True):
        if task.recorded_turns and task.input_data == opening_request(task.recorded_turns):
            del entry["input_data"]  # an edit to this copy would not be played
    is_marked = bool(settings) or any(task.recorded_turns for task in suite)
    head = {**(MARK if is_marked else {}), "name": name, **json.loads(to_json(settings))}
    document = {**head, "tasks": tasks}
    if kind == "yaml":
        text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=LINE_WIDTH)
    elif kind == "json":
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    else:
        text = "".join(json.dumps(task, ensure_ascii=False) + "\n" for task in [head] * is_marked + tasks)
    write(path, text.encode(), overwrite=overwrite)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Text of several lines is written as lines. YAML's rarer line breaks survive only as escapes."""
        style = '"' if re.search("[\x85\u2028\u2029]", text) else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def _format(path: FilePath) -> str:
    if kind := FORMATS.get(Path(path).suffix.lower()):
        return kind
    raise InvalidInput(f"{path}: a task file's name must end in one of {listing(FORMATS)}.")


def _read_rows(path: FilePath, columns: Columns) -> list[CsvRow]:
    named = [name for names in columns.values() for name in names]
    return read_csv(
        path,
        named if "input_data" in columns else [(*NAMES["input_data"], *PROMPTFOO_COLUMNS), *named],
        advice="" if columns else f". For other column names, {COLUMNS_HINT}",
    )


def _is_text(keys: Sequence[str]) -> bool:
    """A task's id is text even if it looks like a number; a recorded value named `id` keeps its type."""
    return keys[-1] in TEXT_KEYS - {"version"} and {"recorded_turns", "stubs", "json_schema"}.isdisjoint(keys)


def _lines(text: str) -> Iterator[Entry]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield f"line {number}", parse_json(line)
            except InvalidInput as error:
                raise InvalidInput(f"line {number} must be one whole task: {error}") from None


def _listed(document: Any, path: Path) -> tuple[str, list[Entry]]:
    name, defaults = path.stem, None
    if isinstance(document, dict):
        top = {key_name(str(key)): value for key, value in document.items()}
        defaults = document.get("defaultTest")
        document = next((top[key] for key in _TASK_LISTS if key in top), None)
        name = str(top.get("name") or name)
    for entry in document if isinstance(document, list) else [document]:
        if isinstance(entry, str) and entry.startswith(FILE_PREFIX):
            raise InvalidInput(f"It keeps tests in {entry.removeprefix(FILE_PREFIX)}; load that file.")
    if not isinstance(document, list):
        raise InvalidInput("It must hold a list of tasks, at the top or under `tasks`.")
    return name, [
        (f"task {number}", each)
        for number, entry in enumerate(document, 1)
        for each in expanded(entry, defaults, path.parent)
    ]


def _from_cells(cells: dict[str, str], columns: Columns) -> dict[str, Any]:
    """Cells are text, but for an input, tags or metadata that is a JSON object or list."""
    entry: dict[str, Any] = {name: cell for name, cell in cells.items() if cell}
    for name in entry.keys() & {
        *columns.get("input_data", NAMES["input_data"]),
        "tags",
        "metadata",
        "choices",
    }:
        if entry[name].startswith(("{", "[")):
            with contextlib.suppress(InvalidInput):
                entry[name] = parse_json(entry[name])
    return entry


def _task(place: str, entry: Any, columns: Columns) -> Task:
    try:
        return task_from(entry, columns)
    except InvalidInput as error:
        raise InvalidInput(f"{place}{error}") from None


def _with_distinct_ids(tasks: list[Task], path: FilePath) -> list[Task]:
    """Where a default id repeats, because a name or an input does, it is made from more of the task."""
    for parts in ("input_data",), ("input_data", "name", "metadata", "expected"):
        counts = Counter(task.task_id for task in tasks)
        repeated = [n for n, task in enumerate(tasks) if counts[task.task_id] > 1 and _has_default_id(task)]
        if repeated and len(parts) > 1:
            _log.warning(
                "%s: %d tasks share their input with another. If more columns belong to the input, "
                "name them all, as in --column input=question,context.",
                path,
                len(repeated),
            )
        for n in repeated:
            values = [getattr(tasks[n], part) for part in parts]
            tasks[n] = replace(
                tasks[n], task_id=content_hash(values if parts[1:] else values[0])[:SHORT_HASH]
            )
    return tasks


def _has_default_id(task: Task) -> bool:
    return task.task_id in (task.name, content_hash(task.input_data)[:SHORT_HASH])
