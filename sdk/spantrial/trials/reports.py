"""A run's summary, and its baseline check if it had one, in each format."""

from dataclasses import dataclass
from typing import Any

import orjson

from spantrial.trials.summary import outline
from spantrial.trials.trials import TrialBatch
from spantrial_evalrules.compare import Comparison
from spantrial_evalrules.report.markdown import blocks_as_markdown, to_markdown
from spantrial_evalrules.report.outline import outline as comparison_outline
from spantrial_evalrules.report.text import sections_as_text

TASKS_ON_A_TERMINAL = 10
TASKS_IN_MARKDOWN = 100  # a comment on a pull request holds 65,536 characters


@dataclass(frozen=True)
class Finished:
    """A run's `batch`, its summary (`results`), and its `check` against the baseline, if it had one."""

    batch: TrialBatch
    results: dict[str, Any]
    check: Comparison | None

    def render(self, output_format: str) -> str:
        """As "table", "markdown", "json" or "html"."""
        results, check = self.results, self.check
        if check and output_format != "json":  # which prints them itself
            results = results | {"stubs_to_write": {}}
        if output_format == "table":
            sections = outline(results, TASKS_ON_A_TERMINAL) + (comparison_outline(check) if check else [])
            return sections_as_text(sections) + "\n"
        if output_format == "markdown":
            blocks = [block for section in outline(results, TASKS_IN_MARKDOWN) for block in section]
            return (to_markdown(check) + "\n" if check else "") + blocks_as_markdown(blocks)
        if output_format == "json":
            document = {**results, "baseline_check": check and check.to_dict()}
            return orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode()
        from spantrial_evalrules.report.html import to_html

        return to_html(check, results["eval_set"], outline(results))
