"""Suites of tasks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from spantrial.trials.suite_settings import for_file
from spantrial.trials.task_files import read_tasks, write_tasks
from spantrial.trials.task_records import checked_columns
from spantrial.trials.tasks import Task
from spantrial_evalrules.errors import InvalidInput, NotFound, listing
from spantrial_evalrules.userfiles import FilePath


@dataclass(frozen=True, kw_only=True)
class EvalSet:
    """A suite of tasks. It has a length, and iterates over them.

    Attributes:
        name: What reports call it.
        tasks: The tasks, each with an id of its own.
        graders: Its own, as in a config file. They grade every run of it.
        stubs: Its own, as in a config file. With any, even `{}`, its tools do not run for real.
        folder: What the paths in those two are relative to.
    """

    name: str = "tasks"
    tasks: Sequence[Task]
    graders: Sequence[object] = ()
    stubs: object = None
    folder: Path = field(default_factory=Path.cwd, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "tasks", list(self.tasks))
        object.__setattr__(self, "graders", list(self.graders))
        for task in self.tasks:
            if not isinstance(task, Task):
                raise InvalidInput(f"A suite holds Task objects, not a {type(task).__name__}.")
        if repeated := [name for name, n in Counter(task.task_id for task in self.tasks).items() if n > 1]:
            raise InvalidInput(f"Several tasks have the id {listing(repeated)}; give each its own task_id.")

    def __len__(self) -> int:
        return len(self.tasks)

    def __iter__(self) -> Iterator[Task]:
        return iter(self.tasks)

    @property
    def is_recorded(self) -> bool:
        """Whether recordings and stubs answer its tools, so that none runs for real."""
        return self.stubs is not None or any(task.recorded_turns for task in self.tasks)

    @classmethod
    def load(cls, path: FilePath, *, columns: Mapping[str, str | Sequence[str] | None] | None = None) -> Self:
        """Read a task file, which may be one of inspect-ai, DeepEval or promptfoo, or OpenAI's chats.

        Args:
            path: JSON, JSON Lines, YAML or CSV, by its suffix.
            columns: Your own names for fields, as in `{"input": ["ask", "context"], "expected": "gold"}`.
                Several input columns reach the agent as a dict. None leaves a field empty.
        """
        found = read_tasks(path, checked_columns(columns or {}))
        try:
            return cls(**found, folder=Path(path).expanduser().absolute().parent)
        except InvalidInput as error:
            raise InvalidInput(f"{path}: {error}") from None

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write JSON, JSON Lines or YAML to `path`. Without `overwrite`, an old file gets a dated name."""
        settings = for_file(list(self.graders), self.stubs, self.folder, Path(path).expanduser().parent)
        write_tasks(self.name, self.tasks, settings, path, overwrite=overwrite)

    def select(self, task_ids: Iterable[str]) -> Self:
        """The suite with only `task_ids`, in that order."""
        known = {task.task_id: task for task in self.tasks}
        wanted = dict.fromkeys(task_ids)
        if unknown := [name for name in wanted if name not in known]:
            raise NotFound(f"There is no task {listing(unknown)}; the ids are {listing(known)}.")
        stubs = {} if self.stubs is None and self.is_recorded else self.stubs  # so that no tool starts to run
        return replace(self, tasks=[known[name] for name in wanted], stubs=stubs)
