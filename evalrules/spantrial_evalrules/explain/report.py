"""An explanation as text, Markdown, HTML or JSON."""

from collections.abc import Iterator
from dataclasses import replace
from math import isnan
from typing import TypeVar

import orjson

from spantrial_evalrules.explain.results import Account, Edit, Example, Slice
from spantrial_evalrules.report.blocks import Heading, Lines, Section
from spantrial_evalrules.report.markdown import blocks_as_markdown
from spantrial_evalrules.report.outline import CHANGES_SHOWN, changed_values
from spantrial_evalrules.report.text import sections_as_text
from spantrial_evalrules.report.word_diff import Parts, word_diff
from spantrial_evalrules.report.wording import Figures, counted, p_equals, percent, shortened

A = TypeVar("A", bound=Account)

IDS_IN_JSON = 1_000  # of each side of a slice
QUOTED, CONTEXT = 80, 40  # characters


class Wording:
    """The sentences that every format uses. They are plain text, which each format escapes."""

    def __init__(self, found: Account) -> None:
        self.found = found
        self.groups = [each for each in found.slices if each.kind == "request"]
        self.behaviours = [each for each in found.slices if each.kind == "behaviour"]
        self.sides = (
            {"a": "passed", "b": "failed"} if found.one_run else {"a": found.a_label, "b": found.b_label}
        )

    def headline(self) -> str:
        found, overall = self.found, self.found.overall
        if not found.rule_name:
            return f"There is nothing to explain in {found.b_label}."
        if not overall:
            of = counted(found.conversations, "conversation")
            return f"{found.b_label} failed {found.rule_name} in {found.failure_rate:.1%} of {of}."
        write = Figures(found.metric, overall.a_mean, overall.b_mean)
        moved = (
            ("worse than" if overall.delta < 0 else "better than")
            if overall.significant
            else "not shown to differ from"
        )
        figures = f"{write.value(overall.a_mean)} -> {write.value(overall.b_mean)}"
        said = f"{found.b_label} is {moved} {found.a_label} on {found.rule_name} overall ({figures})"
        worse = sum(each.delta < 0 for each in self.groups)
        if worse and overall.significant and overall.delta < 0:
            return f"{said}, above all in {counted(worse, 'group')} of requests."
        return f"{said}, but worse in {counted(worse, 'group')} of requests." if worse else f"{said}."

    def method(self) -> str:
        found = self.found
        level = percent(round(1 - found.confidence, 6))
        said = f"The unit is the {found.unit}. Chance alone gives any finding at most {level} of the time."
        sampled = f" The search read a sample of {found.searched:,} conversations; the figures are of all."
        recent = f" It leaves out {counted(found.too_recent, 'conversation')} as too recent to count."
        return said + sampled * (found.searched < found.conversations) + recent * bool(found.too_recent)

    def worse_groups(self) -> list[str]:
        """As a comparison's report lists them."""
        return [
            f"{each.label}: {self.change(each)}, on {rounded_share(each.traffic_share)} of the traffic"
            for each in self.groups
            if each.delta < 0
        ]

    def no_group(self) -> str:
        overall = self.found.overall
        if overall and overall.significant:
            return (
                "No group of requests stands out: the change is spread evenly, the traces are too few, "
                "or the opening words and tags do not show it."
            )
        return "No group of requests stands out from chance."

    def no_behaviour(self) -> str:
        return "No difference in tools, arguments, errors, turns, models or wording stands out from chance."

    def why_title(self) -> str:
        found = self.found
        what = "what sets its failures apart" if found.one_run else f"what {found.b_label} does differently"
        return f"{what} (associations, not proof of cause)"

    def hints_title(self) -> str:
        return f"what marks these failures, though it may not hold for other {self.found.unit}s"

    def tone(self, each: Slice) -> str:
        if each.kind == "request":
            return "bad" if self.found.one_run or each.delta < 0 else "good"
        return "level"

    def change(self, each: Slice) -> str:
        """Both rates, to follow the label."""
        if self.found.one_run:
            return (
                f"in {rounded_share(each.b_rate)} of failures, against {rounded_share(each.a_rate)} of passes"
            )
        if each.kind == "behaviour":
            return f"in {rounded_share(each.b_rate)} of conversations, against {rounded_share(each.a_rate)}"
        write = self._figures(each)
        return f"{each.rule_name} {write.value(each.a_rate)} -> {write.value(each.b_rate)}"

    def evidence(self, each: Slice) -> str:
        is_metric = each.kind == "request" and not self.found.one_run
        write = self._figures(each) if is_metric else Figures("pass_rate")
        sign = -1 if is_metric and (each.b_rate - each.a_rate) * each.delta < 0 else 1
        interval = write.interval(sign * each.ci_lower, sign * each.ci_upper)
        tested = "" if isnan(each.p_adjusted) else f", {p_equals(each.p_adjusted)}"
        parts = [f"{write.change(sign * each.delta)} {interval}{tested}"]
        if is_metric:
            parts.append(f"{rounded_share(each.traffic_share)} of the traffic")
            overall = self.found.overall
            if overall and overall.significant and each.rule_name == self.found.rule_name and each.share > 0:
                parts[-1] += f", and {rounded_share(each.share) if each.share <= 1 else 'all'} of the change"
        elif not isnan(each.rate_without):
            write = Figures(self.found.metric, each.rate_with, each.rate_without)
            name = each.rule_name if self.found.metric != "pass_rate" else f"{each.rule_name} passes"
            parts.append(
                f"{name} {write.value(each.rate_with)} with it, {write.value(each.rate_without)} without"
            )
        if each in self.behaviours and (
            names := [
                group.name
                for group in self.groups
                if any(one.label == each.label and one.delta * each.delta > 0 for one in group.behaviours)
            ]
        ):
            parts.append(f"it marks group{'s' * (len(names) > 1)} {', '.join(names)}")
        return "; ".join(parts)

    def side_of(self, each: Example) -> str:
        outcome = "" if each.passed is None or self.found.one_run else " passed" if each.passed else " failed"
        return f"{self.sides[each.side]}{outcome}:"

    def example(self, each: Example) -> str:
        said = f'"{shortened(each.request, QUOTED)}"'
        if each.answer:
            said += f' -> "{shortened(each.answer, QUOTED)}"'
        return f"{self.side_of(each)} {said}"

    def spec_changes(self) -> list[tuple[str, str, str]]:
        return [
            (change.path, *changed_values(change, 60)) for change in self.found.spec_changes[:CHANGES_SHOWN]
        ]

    def _figures(self, each: Slice) -> Figures:
        return Figures(self.found.metric, each.a_rate, each.b_rate)


def outline(found: Account) -> list[Section]:
    words = Wording(found)
    sections: list[Section] = [[Heading(words.headline())]]
    if found.rule_name:
        sections[0].append(Lines([words.method()]))
        where = [line for each in words.groups for line in _group_lines(words, each)]
        why = [line for each in words.behaviours for line in _behaviour_lines(words, each)]
        sections.append(
            [Heading("Where: by the opening request and its tags"), Lines(where or [words.no_group()])]
        )
        sections.append([Heading(f"Why: {words.why_title()}"), Lines(why or [words.no_behaviour()])])
    if hints := [line for each in found.hints for line in _behaviour_lines(words, each)]:
        sections.append([Heading(f"Hints: {words.hints_title()}"), Lines(hints)])
    edited = [line for edit in found.edits for line in _edit_lines(words, edit)]
    edited += [f"{path}: {a} -> {b}" for path, a, b in words.spec_changes()]
    if edited:
        sections.append(
            [Heading("What was edited: in the prompts, the tools' descriptions and the spec"), Lines(edited)]
        )
    if found.notes:
        sections.append([Lines([f"note: {note}" for note in found.notes])])
    return sections


def to_text(found: Account) -> str:
    return sections_as_text(outline(found))


def to_markdown(found: Account) -> str:
    return blocks_as_markdown(block for section in outline(found) for block in section)


def to_html(found: Account, template: str = "explanation_document.html") -> str:
    """By default, one file that loads nothing else."""
    from spantrial_evalrules.report.html import templates

    return (
        templates().get_template(template).render(words=Wording(found), comparison=None, title="Explanation")
    )


def to_json(found: Account) -> str:
    shorter = with_fewer_ids(found, IDS_IN_JSON)
    return orjson.dumps(shorter, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode()


def with_fewer_ids(found: A, count: int) -> A:
    def cut(each: Slice) -> Slice:
        a_ids, b_ids = each.a_trace_ids[:count], each.b_trace_ids[:count]
        return replace(each, a_trace_ids=a_ids, b_trace_ids=b_ids, behaviours=list(map(cut, each.behaviours)))

    return replace(found, slices=list(map(cut, found.slices)), hints=list(map(cut, found.hints)))


def _group_lines(words: Wording, group: Slice) -> Iterator[str]:
    yield f"[{group.name}] {group.label}: {words.change(group)}"
    yield f"    {words.evidence(group)}"
    for inside in group.behaviours:
        yield f"    [{inside.name}] here it {inside.label} {words.change(inside)}"
    for side in "ab":
        yield from [f"    {words.example(each)}" for each in group.examples if each.side == side][:1]


def _behaviour_lines(words: Wording, behaviour: Slice) -> Iterator[str]:
    yield f"[{behaviour.name}] {behaviour.label} {words.change(behaviour)}"
    yield f"    {words.evidence(behaviour)}"
    if behaviour.echoes:
        yield "    along with it:"
        yield from (f"      {echo}" for echo in behaviour.echoes)


def _edit_lines(words: Wording, edit: Edit) -> Iterator[str]:
    old, new = word_diff(edit.a, edit.b)
    yield f"{edit.name}:"
    for side, parts, marks in ("a", old, ("[-", "-]")), ("b", new, ("{+", "+}")):
        if parts:
            yield f"    {words.sides[side]}: {shortened(_marked(parts, *marks), 8 * QUOTED)}"


def _marked(parts: Parts, opening: str, closing: str) -> str:
    def unchanged(text: str) -> str:
        return text if len(text) <= 3 * CONTEXT else f"{text[:CONTEXT]} … {text[-CONTEXT:]}"

    return "".join(opening + text + closing if differs else unchanged(text) for text, differs in parts)


def rounded_share(value: float) -> str:
    return f"{value:.0%}" if value >= 0.095 or not value else f"{value:.1%}"
