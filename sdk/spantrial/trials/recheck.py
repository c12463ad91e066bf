"""The commands that would decide an inconclusive comparison."""

import shlex
from pathlib import Path

from spantrial.trials.trials import Provenance
from spantrial_evalrules.compare import Comparison, Options

FOLDER = "recheck"
SWITCH = "# if the baseline had other code or prompts, switch to them now"


def next_command(comparison: Comparison, a: Provenance, b: Provenance, options: Options) -> str | None:
    """A run of chosen tasks writes only what its flags name, so these leave the full run's files alone."""
    undecided = any(rule.significance.verdict == "inconclusive" for rule in comparison.per_rule)
    if comparison.verdict != "inconclusive" or not undecided or not comparison.recheck:
        return None
    rerun = [*_task_flags(comparison.recheck), "--num-runs", str(comparison.recheck_num_runs)]
    if a.command is None or b.command is None:
        return (
            f"# rerun these on both versions, and compare the reruns: spantrial run ... {shlex.join(rerun)}"
        )
    files = [f"{FOLDER}/baseline-trials.json", f"{FOLDER}/candidate-trials.json"]
    run_a, run_b = (_run(about, rerun, file) for about, file in zip((a, b), files, strict=True))
    compare = shlex.join(["spantrial", "compare", *files, *_flags(options)])
    return "\n".join([run_b, SWITCH, run_a, compare])


def _task_flags(task_ids: list[str]) -> list[str]:
    if any(task.startswith("-") for task in task_ids):
        return [f"--task-id={task}" for task in task_ids]
    return ["--task-id", *task_ids]


def _run(about: Provenance, rerun: list[str], file: str) -> str:
    version = ["--agent-version", about.agent_version] if about.agent_version else []
    words = ["spantrial", "run", *(about.command or ()), *version, *rerun, "--save-trials"]
    if about.folder and Path(about.folder).is_dir() and Path(about.folder) != Path.cwd():
        return f"(cd {shlex.quote(about.folder)} && {shlex.join([*words, str(Path(file).absolute())])})"
    return shlex.join([*words, file])


def _flags(options: Options) -> list[str]:
    """Those that make the second comparison ask what the first one did."""
    given = {name: value for name, value in vars(options).items() if value != getattr(Options, name)}
    given.pop("unmatched_tasks", None)  # the reruns have the same tasks
    flags = [*(("guard", guard) for guard in given.pop("guards", ())), *given.items()]
    return [word for name, value in flags for word in (f"--{name}", str(value))]
