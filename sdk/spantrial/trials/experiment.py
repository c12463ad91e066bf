"""What `spantrial run` does: from a config file and flags to trials, reports and an exit code."""

import asyncio
import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from spantrial.trials import checkpoint, output_files, references, summary
from spantrial.trials.baselines import RegressionDetector
from spantrial.trials.config import OUTPUTS, Config
from spantrial.trials.eval_sets import EvalSet
from spantrial.trials.reports import Finished
from spantrial.trials.runner import EvaluationRunner, RunnerConfig
from spantrial.trials.trials import TrialBatch
from spantrial_collector.ingest.secrets.masks import mask_secrets
from spantrial_evalrules.errors import InvalidInput

REQUIRED = {"eval_set": "--eval-set", "adapter": "--adapter"}
GRADERS = {"graders": "--graders"}
RERUN_WITH = (
    "eval_set",
    "adapter",
    "graders",
    "stubs",
    "user",
    "allow",
    "decision_spec",
    "agent_name",
    "max_concurrency",
    "timeout",
)
FULL_RUN_FILES = (*OUTPUTS, "checkpoint", "baseline")
RUNNER_FIELDS = {
    "num_runs": "num_runs",
    "max_concurrency": "max_concurrency",
    "timeout": "timeout_seconds",
    "checkpoint": "checkpoint_path",
}
REPORT_FORMATS = {"results": "json", "report": "markdown", "html_report": "html"}
_log = logging.getLogger("spantrial")


class Experiment:
    """Flags win over the config file. Whatever can be refused is refused before the agent is called.

    Files that flags name are relative to `folder`. A flag may also hold the object itself.
    """

    def __init__(
        self, config: Config, flags: dict[str, Any], task_ids: Sequence[str], folder: Path = Path()
    ) -> None:
        self._config, self._flags, self._folder = config, flags, folder
        inherited: dict[str, Any] = config.settings | config.outputs
        if config.gated:
            inherited["baseline"] = config.baseline_file
        if task_ids:  # a run of some tasks must not replace the full run's files
            inherited = {key: value for key, value in inherited.items() if key not in FULL_RUN_FILES}
        settings = self._settings = inherited | flags
        _require(settings, REQUIRED if "eval_set" in settings else REQUIRED | GRADERS)
        self._check_files()
        suite = settings["eval_set"]
        if not isinstance(suite, EvalSet):
            suite = EvalSet.load(suite, columns=settings.get("columns"))
        if not suite.graders:
            _require(settings, GRADERS)
        elif "eval_set" in flags and "graders" not in flags:  # the config's graders are for its own tasks
            settings.pop("graders", None)
        self._suite = suite.select(task_ids) if task_ids else suite
        self._baseline = TrialBatch.load(settings["baseline"]) if "baseline" in settings else None
        if (guards := flags.get("guards")) and not settings.get("baseline"):
            raise InvalidInput("A guard is checked against a baseline; name one with --baseline.")
        self._detector = RegressionDetector(**config.gate | ({"guards": guards} if guards else {}))
        self._runner = EvaluationRunner(
            references.load_adapter(*self._named("adapter")),
            references.load_graders(*self._named("graders")) if settings.get("graders") else None,
            RunnerConfig(**{field: settings[key] for key, field in RUNNER_FIELDS.items() if key in settings}),
            references.load_spec(*self._named("decision_spec")),
            agent_name=settings.get("agent_name"),
            agent_version=settings.get("agent_version"),
            stubs=references.load_stubs(*self._named("stubs")) if "stubs" in settings else None,
            user=references.load_user(*self._named("user")),
            allow=settings.get("allow", ()),
        )

    def run(self, loop: asyncio.Runner, *, overwrite: bool) -> Finished:
        """Run on `loop`, and write the outputs. Without `overwrite`, old files get dated names."""
        settings = self._settings
        batch = loop.run(self.trials())
        batch = replace(
            batch, provenance=replace(batch.provenance, command=self._command(), folder=str(Path.cwd()))
        )
        if "trials" in settings:
            batch.save(settings["trials"], overwrite=overwrite)
            _log.warning("Saved the trials to %s", settings["trials"])
        else:
            _log.warning("The trials were not saved; to compare this run later, add --save-trials FILE")
        finished = Finished(batch, summary.results(batch), None)
        try:
            finished = self.finished(batch) if self._baseline else finished
        finally:  # a baseline that does not fit must not cost the run its reports
            for key, name in REPORT_FORMATS.items():
                if key in settings:
                    output_files.write(settings[key], finished.render(name).encode(), overwrite=overwrite)
            if "checkpoint" in settings:
                checkpoint.discard(settings["checkpoint"])
        return finished

    async def trials(self) -> TrialBatch:
        return await self._runner.run(self._suite, keep_checkpoint=True)

    def finished(self, batch: TrialBatch) -> Finished:
        """With its check against the baseline, if there is one."""
        report = self._baseline and self._detector.compare_with_specs(self._baseline, batch)
        return Finished(batch, summary.results(batch), report.comparison if report else None)

    def _named(self, key: str) -> tuple[Any, Path]:
        return self._settings.get(key), self._folder if key in self._flags else self._config.folder

    def _check_files(self) -> None:
        files = {"config": self._config.file, "baseline": self._config.baseline_file} | self._settings
        roles: dict[str, str] = {}
        for key in ("config", "eval_set", "baseline", "checkpoint", *OUTPUTS):
            if isinstance(path := files.get(key), str | Path):
                if key == "checkpoint" or key in OUTPUTS:
                    output_files.prepare(path)
                if (first := roles.setdefault(os.path.realpath(Path(path).expanduser()), key)) != key:
                    raise InvalidInput(f"{path} is named for both {first} and {key}; give each its own file.")

    def _command(self) -> list[str]:
        words = ["--config", str(self._config.file)] if self._config.file else []
        for key in RERUN_WITH:
            if value := self._flags.get(key):
                values = value if isinstance(value, tuple | list) else [str(value)]
                words += [f"--{key.replace('_', '-')}", *values]
        for name, columns in self._flags.get("columns", {}).items():
            words += ["--column", f"{name}={','.join(columns)}"]
        return list(map(mask_secrets, words))


def _require(settings: dict[str, Any], flags: dict[str, str]) -> None:
    if missing := [flag for key, flag in flags.items() if not settings.get(key)]:
        raise InvalidInput(
            f"A run needs {' and '.join(missing)}, or a config file, which `spantrial init` writes."
        )
