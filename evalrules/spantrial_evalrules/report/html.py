"""The report as HTML: a file that stands alone, a notebook's cell, and the dashboard's compare page."""

import re
from collections.abc import Sequence
from functools import cache

import jinja2

from spantrial_evalrules.report import ranking_outline, wording
from spantrial_evalrules.report.blocks import Section
from spantrial_evalrules.report.layout import RANKING_TONES, Layout
from spantrial_evalrules.report.ranking_results import RankingFindings
from spantrial_evalrules.report.results import Findings
from spantrial_evalrules.report.word_diff import word_diff

FLIPS_IN_A_FILE, FLIPS_IN_A_NOTEBOOK = 50, 5  # of each rule and direction
_COMMIT_ID = re.compile(r"\b([0-9a-f]{7})[0-9a-f]{30}(?:[0-9a-f]{24})?([0-9a-f]{3})\b")


def short_ids(text: str) -> str:
    """With commit ids and SHA-256 digests cut to their ends."""
    return _COMMIT_ID.sub(r"\1…\2", text)


@cache
def templates(*packages: str) -> jinja2.Environment:
    """The report's templates, and those of `packages`. Every value is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (*packages, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        counted=wording.counted,
        in_full=wording.in_full,
        shortened=wording.shortened,
        number="{:,}".format,
        short_ids=short_ids,
    )
    environment.globals.update(
        Layout=Layout, ranking_outline=ranking_outline, ranking_tones=RANKING_TONES, word_diff=word_diff
    )
    return environment


def to_html(
    comparison: Findings | RankingFindings | None, title: str = "", sections: Sequence[Section] = ()
) -> str:
    """One file that loads nothing else. `sections` follow the comparison."""
    document = templates().get_template("document.html")
    return document.render(comparison=comparison, title=title, sections=sections, flips=FLIPS_IN_A_FILE)


def to_notebook(comparison: Findings | RankingFindings) -> str:
    return templates().get_template("cell.html").render(comparison=comparison, flips=FLIPS_IN_A_NOTEBOOK)
