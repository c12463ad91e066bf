"""spantrial.yaml. Paths in it are relative to the file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from spantrial_evalrules.errors import InvalidInput, NotFound, listing
from spantrial_evalrules.userfiles import column_name, validated
from spantrial_evalrules.userfiles.documents import read_document

DEFAULT_FILE = "spantrial.yaml"
DEFAULT_BASELINE = "spantrial-baseline.json"
SYNONYMS = {"tasks": "eval_set", "agent": "adapter", "spec": "decision_spec", "timeout_seconds": "timeout"}
OUTPUTS = dict.fromkeys(["trials", "results", "report", "html_report"], Path)
BASELINE = {
    "file": Path,
    "enabled": bool,
    "metric": str,
    "direction": Literal["higher", "lower"],
    "grader": str,
    "threshold": float,
    "confidence": float,
    "unmatched_tasks": Literal["error", "exclude"],
    "guards": str | list[str],
    "noise_band": float,
}
KEYS = {
    "eval_set": Path,
    "columns": dict[str, str | list[str] | None],
    "adapter": Any,
    "graders": Any,
    "stubs": Any,
    "user": Any,
    "allow": str | list[str],
    "decision_spec": Any,
    "agent_name": str,
    "agent_version": str,
    "num_runs": int,
    "max_concurrency": int,
    "timeout": float,
    "checkpoint": Path,
    "outputs": OUTPUTS,
    "baseline": BASELINE,
}


@dataclass(frozen=True)
class Config:
    """A config `file`, with its `settings` for a run, its `outputs`, and its baseline section."""

    file: Path | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    outputs: dict[str, Path] = field(default_factory=dict)
    baseline_file: Path = Path(DEFAULT_BASELINE)
    gated: bool = False  # whether `spantrial run` checks the baseline itself
    gate: dict[str, Any] = field(default_factory=dict)  # for RegressionDetector

    @property
    def folder(self) -> Path:
        return self.file.parent if self.file else Path()


def read_config(path: str | None) -> Config:
    """The config file at `path`; with None, ./spantrial.yaml if it is there."""
    file = Path(path or DEFAULT_FILE).expanduser()
    if not file.exists():
        if path:
            raise NotFound(f"There is no config file {path}; `spantrial init` writes one.")
        return Config()
    document = read_document(file)
    try:
        if isinstance(document, dict) and [column_name(str(key)) for key in document] == ["run"]:
            [document] = document.values()
        settings = checked(document, KEYS, file.parent)
    except InvalidInput as error:
        raise InvalidInput(f"{file}: {error}") from None
    outputs, gate = settings.pop("outputs", {}), settings.pop("baseline", {})
    baseline = gate.pop("file", file.parent / DEFAULT_BASELINE)
    return Config(file, settings, outputs, baseline, gate.pop("enabled", False), gate)


def checked(given: Any, keys: Mapping[str, Any], folder: Path, section: str = "") -> dict[str, Any]:
    """`given`, validated against `keys`, which holds the type of each or the keys of a `section`."""
    if not isinstance(given, dict):
        raise InvalidInput(f"{section or 'It'} must hold `key: value` lines; the keys are {listing(keys)}.")
    values: dict[str, Any] = {}
    for written, value in given.items():
        key = column_name(str(written))
        key = SYNONYMS.get(key, key)
        place = f"{section}.{written}".removeprefix(".")
        if key not in keys:
            raise InvalidInput(f"There is no key {place!r}; the keys are {listing(keys)}.")
        if key in values:
            raise InvalidInput(f"{place} repeats {key}; keep one.")
        if value is None:
            continue
        if isinstance(keys[key], dict):
            values[key] = checked(value, keys[key], folder, place)
        elif keys[key] is Path:
            values[key] = folder / as_path(validated(value, str, place))
        else:
            values[key] = validated(value, keys[key], place)
    return values


def as_path(text: str) -> Path:
    """`text` as a path, even if it was written on Windows and is read in CI."""
    return Path(text.strip().replace("\\", os.sep)).expanduser()
