"""What the `spantrial_suite` fixture gives a test."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, get_args

import pytest

from spantrial.trials.adapters import AgentAdapter
from spantrial.trials.baselines import save_baseline
from spantrial.trials.config import BASELINE, KEYS, Config, read_config
from spantrial.trials.driver import run_to_the_end
from spantrial.trials.eval_sets import EvalSet
from spantrial.trials.experiment import FULL_RUN_FILES, Experiment
from spantrial.trials.reports import Finished
from spantrial.trials.tasks import content_hash
from spantrial_evalrules.errors import InvalidInput, SpantrialError, listing
from spantrial_evalrules.userfiles import FilePath

RUN_OPTIONS = [key for key in KEYS if key not in ("eval_set", "adapter", "outputs", *FULL_RUN_FILES)]
GATE_OPTIONS = [key for key in BASELINE if key not in ("file", "enabled")]
LONGEST_NAME = 100

Agent = AgentAdapter | Callable[..., object] | str
CannotTell = Literal["fail", "skip", "pass"]
CANNOT_TELL = get_args(CannotTell)


class SuiteCheck:
    """Call it to run a suite and hold it to its baseline. `request` is that of the test."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._request, self._folder, self._calls = request, request.path.parent, 0

    def __call__(
        self,
        tasks: EvalSet | FilePath | None = None,
        agent: Agent | None = None,
        *,
        config: FilePath | None = None,
        baseline: FilePath | None = None,
        cannot_tell: CannotTell | None = None,
        **options: object,
    ) -> Finished:
        """Fail the test on a regression, with the report. Paths are relative to the test's file.

        Args:
            tasks: A task file or an EvalSet.
            agent: A function, sync or async; an adapter; or `FILE.py:NAME`.
            config: A spantrial.yaml, which gives all that is not given here.
            baseline: Its file. By default the config's, and else `baselines/MODULE.TEST.json`.
            cannot_tell: "fail", "skip" or "pass". By default as `--spantrial-cannot-tell`, which is "fail".
            **options: Keys of a config file, such as graders, stubs, user and num_runs, and of its baseline
                section, such as threshold.

        Returns:
            The run's `batch`, and its `check` against the baseline.
        """
        __tracebackhide__ = True
        given = {"config": config, "baseline": baseline, "cannot_tell": cannot_tell, **options}
        return run_to_the_end(self.run(tasks, agent, **given))

    async def run(
        self, tasks: EvalSet | FilePath | None = None, agent: Agent | None = None, **options: Any
    ) -> Finished:
        """The same check of `agent` on `tasks`, with the same `options`, on an async test's own loop."""
        __tracebackhide__ = True
        given = {name: value for name, value in options.items() if value is not None}
        cannot_tell = given.pop("cannot_tell", self._request.config.getoption("spantrial_cannot_tell"))
        try:
            if cannot_tell not in CANNOT_TELL:
                raise InvalidInput(f"cannot_tell must be {listing(CANNOT_TELL)}, not {cannot_tell!r}.")
            finished = await self._run(tasks, agent, given)
        except SpantrialError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        check, report = finished.check, finished.render("table")
        if check and check.exit_code == 2 and cannot_tell == "skip":
            pytest.skip(str(check).partition("\n")[0])
        if check and check.exit_code and (check.exit_code, cannot_tell) != (2, "pass"):
            accept = f"To accept this run as the baseline: {self._update_command}"
            accept = "" if finished.batch.provenance.stubs_to_write else accept
            pytest.fail(f"{_headline(finished)}\n\n{report}\n{accept}", pytrace=False)
        print(report)  # pytest shows it with -rP or -s
        return finished

    async def _run(
        self, tasks: EvalSet | FilePath | None, agent: Agent | None, given: dict[str, Any]
    ) -> Finished:
        config = read_config(str(self._folder / given.pop("config"))) if "config" in given else Config()
        default = config.baseline_file if config.file else self._own_baseline()
        baseline = self._folder / given.pop("baseline") if "baseline" in given else default
        if unknown := [name for name in given if name not in (*RUN_OPTIONS, *GATE_OPTIONS)]:
            raise InvalidInput(
                f"There is no option {unknown[0]!r}; they are {listing(RUN_OPTIONS + GATE_OPTIONS)}."
            )
        gate = config.gate | {name: given.pop(name) for name in GATE_OPTIONS if name in given}
        if not config.file and (tasks is None or agent is None):
            raise InvalidInput('Give the tasks and the agent, or config="spantrial.yaml".')
        if tasks is not None:
            given["eval_set"] = tasks if isinstance(tasks, EvalSet) else self._folder / tasks
        given |= {} if agent is None else {"adapter": agent}
        updating = self._request.config.getoption("spantrial_update_baseline")
        if not (updating or baseline.exists()):
            raise InvalidInput(
                f"There is no baseline {os.path.relpath(baseline)}. With the agent that later ones should be "
                f"held to, run this and commit the file:\n  {self._update_command}"
            )
        # Tests may run side by side, so none writes the config's outputs or checkpoint.
        settings = {key: value for key, value in config.settings.items() if key != "checkpoint"}
        own = Config(config.file, settings, {}, baseline, not updating, gate)
        experiment = Experiment(own, given, (), self._folder)
        batch = await experiment.trials()
        try:
            finished = experiment.finished(batch)
        except InvalidInput as error:
            raise InvalidInput(f"{error}\nTo save a new baseline: {self._update_command}") from None
        if updating:
            if batch.provenance.stubs_to_write or not batch.gradable_count:
                raise InvalidInput(
                    f"This run lacks grades, so it is no baseline.\n\n{finished.render('table')}"
                )
            save_baseline(batch, baseline, overwrite=True)
            print(f"Saved {baseline}. Commit it.")
        return finished

    @property
    def _update_command(self) -> str:
        test = self._request.config.cwd_relative_nodeid(self._request.node.nodeid)
        return shlex.join(["pytest", str(test), "--spantrial-update-baseline"])

    def _own_baseline(self) -> Path:
        """A file for each call in each test, so that no two share one."""
        self._calls += 1
        test = self._request.node.nodeid.partition("::")[2].replace("::", ".")
        name = re.sub(r"[^\w.\[\]-]", "_", test)[:LONGEST_NAME]
        name += f"-{content_hash(test)[:8]}" * (name != test) + f".{self._calls}" * (self._calls > 1)
        return self._folder / "baselines" / f"{self._request.path.stem}.{name}.json"


def _headline(finished: Finished) -> str:
    """pytest's summary shows only a failure's first line."""
    assert finished.check
    found = "a regression" if finished.check.exit_code == 1 else "cannot tell"
    return f"{finished.results['eval_set']}: {found}, against the baseline"
