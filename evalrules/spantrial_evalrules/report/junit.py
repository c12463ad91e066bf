"""The report for CI: one test case for each rule and guard, or for each candidate of a ranking."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from spantrial_evalrules.plaintext import one_line
from spantrial_evalrules.report.guard_wording import guard_grounds
from spantrial_evalrules.report.ranking_outline import title
from spantrial_evalrules.report.ranking_results import RankingFindings
from spantrial_evalrules.report.results import Findings, Significance
from spantrial_evalrules.report.text import to_text
from spantrial_evalrules.report.wording import VERDICTS, in_full, p_equals
from spantrial_evalrules.stats.decision import EXIT_CODES

OUTCOMES = {1: "failure", 2: "error"}
GUARD_EXIT_CODES = {"held": 0, "broken": 1, "undecided": 2}


def to_junit(comparison: Findings | RankingFindings) -> str:
    """The report as JUnit XML: a regression is a failure, and "cannot tell" an error.

    Args:
        comparison: The result of a comparison or a ranking.
    """
    if isinstance(comparison, RankingFindings):
        name = one_line(title(comparison))
        cases = [
            (each.label, EXIT_CODES[each.verdict], each.objection, False)
            for each in comparison.standings
            if each.verdict
        ]
    else:
        name = one_line(f"{comparison.b.label} vs {comparison.a.label} on {comparison.metric}")
        cases = list(_cases(comparison))
    suites = Element("testsuites")
    suite = SubElement(suites, "testsuite", name=name)
    report = to_text(comparison)
    for case_name, exit_code, message, left_out in cases:
        case = SubElement(suite, "testcase", classname=name, name=one_line(case_name))
        if outcome := OUTCOMES.get(exit_code):
            tag = "skipped" if left_out or comparison.exit_code == 0 else outcome
            SubElement(case, tag, message=one_line(message)).text = report
    SubElement(suite, "system-out").text = report
    suite.set("tests", str(len(cases)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    indent(suites)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(suites, encoding="unicode") + "\n"


def _cases(comparison: Findings) -> Iterator[tuple[str, int, str, bool]]:
    """Each one's name, its exit code, its message, and whether it is left out of the verdict."""
    for rule in comparison.per_rule:
        yield (
            rule.rule_name,
            EXIT_CODES[rule.significance.verdict],
            _message(rule.significance),
            rule.left_out,
        )
    if all(rule.left_out for rule in comparison.per_rule):
        yield "any rule", 2, "insufficient evidence: nothing was scored", False
    if comparison.split:
        yield "the split's shares", 2 * bool(comparison.split.mismatch), comparison.split.mismatch, False
    for guard in comparison.guards:
        message = f"{guard.status}: {guard.reason or guard_grounds(guard)}"
        yield guard.guard, GUARD_EXIT_CODES[guard.status], message, False


def _message(result: Significance) -> str:
    figures = f"delta {in_full(result.delta)} [{in_full(result.ci_lower)}, {in_full(result.ci_upper)}]"
    return f"{VERDICTS[result.verdict]}: {result.reason or f'{figures}, {p_equals(result.p_adjusted)}'}"
