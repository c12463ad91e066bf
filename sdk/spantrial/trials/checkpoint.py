"""A line for each finished trial, so that an interrupted run can go on where it stopped."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from spantrial.tracing.capture.values import parse_structure
from spantrial.trials.output_files import prepare
from spantrial.trials.trial_files import rebuilt
from spantrial.trials.trials import UNGRADED, Trial
from spantrial_evalrules.errors import InvalidInput, listing
from spantrial_evalrules.rules.fingerprint import is_users_module
from spantrial_evalrules.userfiles import FilePath

FORMAT = "spantrial.checkpoint.1"
DATA_SUFFIXES = {".txt", ".md", ".json", ".yaml", ".yml", ".toml", ".j2", ".jinja", ".jinja2", ".prompt"}
LARGEST_DATA_FILE = 2**20
_QUOTED_PATH = re.compile(r"""["']([./]*\w[\w./-]{0,200})(?=["'{])""")  # or the start of an f-string


class Checkpoint:
    """The file at `path`. It resumes only a run with the same `identity`, whose keys errors show.

    The user's source files must be unchanged too, and the data files that they name, which may be prompts.
    Their hashes are added as they are imported.
    """

    def __init__(self, path: FilePath, identity: dict[str, Any]) -> None:
        file = prepare(path)
        content = file.read_bytes() if file.exists() else b""
        *lines, torn = content.split(b"\n")  # a killed process may leave half a line
        header, *entries = [parse_structure(line.decode(errors="replace")) for line in lines] or [None]
        self._folder, self._modules = file.resolve().parent, set[str]()
        self._path, self._data = file.resolve(), dict[Path, str | None]()
        hashes = [entry["sources"] for entry in entries if _is_sources(entry)]
        sources = {name: digest for each in hashes for name, digest in each.items()}
        if content:
            edited = [
                Path(name).name for name, digest in sources.items() if _digest(self._folder / name) != digest
            ]
            _refuse_another_run(path, header, identity, edited)
        self.trials = [rebuilt(Trial, entry, path) for entry in entries if not _is_sources(entry)]
        self._file = file.open("ab")
        self._file.truncate(len(content) - len(torn))
        if not content:
            self._append({"format": FORMAT, **identity})
        self._add_sources()

    def add(self, trial: Trial) -> None:
        """Save `trial`, unless it says nothing about the agent: then a resumed run tries it again."""
        if trial.status not in UNGRADED:
            self._add_data()
            self._add_sources()
            self._append(trial)

    def close(self) -> None:
        self._file.close()

    def _add_sources(self) -> None:
        if len(sys.modules) == len(self._modules):
            return
        modules = sys.modules.copy()
        files = [
            str(getattr(modules[name], "__file__", ""))
            for name in modules.keys() - self._modules
            if is_users_module(name)
        ]
        self._modules = set(modules)
        sources = [Path(file) for file in files if file.endswith(".py")]
        self._data |= {file: _digest(file) for file in set(_data_files(sources)) - {self._path}}
        self._add_hashes({file: _digest(file) for file in sources})

    def _add_data(self) -> None:
        """A file that has changed in the course of a trial is the agent's output, such as a log."""
        self._add_hashes({file: digest for file, digest in self._data.items() if _digest(file) == digest})
        self._data.clear()

    def _add_hashes(self, hashes: dict[Path, str | None]) -> None:
        if hashes:
            self._append({"sources": {os.path.relpath(f, self._folder): d for f, d in hashes.items()}})

    def _append(self, value: object) -> None:
        self._file.write(orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE))
        self._file.flush()


def discard(path: FilePath) -> None:
    """Remove the checkpoint at `path`, so that a later run does not resume from it."""
    Path(path).expanduser().unlink(missing_ok=True)


def _is_sources(entry: Any) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("sources"), dict)


def _data_files(sources: list[Path]) -> Iterator[Path]:
    """Those that a text in the code names, or names the folder of. Many are read before a run begins."""
    for source in filter(Path.is_file, sources):
        names = set(_QUOTED_PATH.findall(source.read_text(errors="replace")))
        for named in {folder / name for folder in (source.parent, Path.cwd()) for name in names}:
            with suppress(OSError):
                for file in named.iterdir() if named.is_dir() else [named]:
                    is_data = file.suffix in DATA_SUFFIXES and os.access(file, os.R_OK)
                    if is_data and file.stat().st_size <= LARGEST_DATA_FILE:
                        yield file.resolve()


def _digest(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None


def _refuse_another_run(path: FilePath, header: Any, identity: dict[str, Any], edited: list[str]) -> None:
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InvalidInput(f"{path} exists and is not a checkpoint; name another file.")
    if changed := [name for name, value in identity.items() if header.get(name) != value] + edited:
        raise InvalidInput(
            f"The checkpoint {path} is of a different run (changed: {listing(changed)}); "
            "delete it to start afresh, or name another file."
        )
