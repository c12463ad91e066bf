"""The whole search: groups of requests for each rule, then behaviours overall and inside each group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import nan

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spantrial_evalrules.arrow import to_numpy
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.explain.behaviours import Behaviour, Behaviours
from spantrial_evalrules.explain.designs import Design, OneRun, TwoRuns
from spantrial_evalrules.explain.groups import Group, find_groups
from spantrial_evalrules.explain.labels import Portrait
from spantrial_evalrules.explain.requests import Requests
from spantrial_evalrules.explain.results import Example, Slice
from spantrial_evalrules.explain.sampling import sample
from spantrial_evalrules.explain.sentences import described
from spantrial_evalrules.explain.slices import Slices
from spantrial_evalrules.explain.source import Conversations, Fact, Kind
from spantrial_evalrules.stats.arrays import Bools, Ints
from spantrial_evalrules.stats.decision import Effect, is_significant, reaches

REQUESTS_READ, REQUESTS_READ_BRIEFLY = 60_000, 24_000
TRACES_SCANNED_BRIEFLY = 100_000  # for the attributes of their spans
TURNS_READ, TURNS_READ_A_GROUP = 20_000, 2_000  # for behaviours
REQUESTS_SHARE = 0.6  # of the level; behaviours get the rest
MOST_GROUPS, MOST_BEHAVIOURS, MOST_INSIDE = 8, 6, 2
TYPICAL = 12  # requests of a group that are kept
MOSTLY_ALIKE_FROM = 0.8  # of the opening requests
SAME_GROUP_FROM = 0.5  # the share of its conversations that another rule's groups hold


@dataclass(frozen=True)
class _Found:
    design: Design
    group: Group
    members: Bools  # of all conversations
    effect: Effect


class Search:
    def __init__(
        self,
        conversations: Conversations,
        designs: Sequence[Design],
        options: Options,
        *,
        brief: bool = False,
        embeddings: bool = False,
    ) -> None:
        self._conversations, self._designs = conversations, designs
        self._options, self._brief = options, brief
        self._slices, self._held = Slices(conversations, options), dict[Fact, Bools]()
        lead = designs[0]
        overall = lead.significance if isinstance(lead, TwoRuns) else None
        self._paired = bool(overall and overall.design == "paired")
        scored = np.any([design.seen.weight > 0 for design in designs], axis=0)
        self.scored = int(np.count_nonzero(scored))
        if embeddings and self.scored > REQUESTS_READ:
            raise InvalidInput(
                f"Embeddings are for up to {REQUESTS_READ:,} conversations, and there are {self.scored:,}; "
                "leave them out, or evaluate a sample."
            )
        numbers = sample(
            lead.seen, scored, REQUESTS_READ_BRIEFLY if brief else REQUESTS_READ, paired=self._paired
        )
        # Where the versions did not share their traffic, a tag's mix may differ without their doing.
        trusted: set[Kind] = {"tag"} if not overall or overall.timing == "before_after" else set()
        # A sampled run lies scattered, so reading its spans decompresses those of all the traces between.
        in_scope = sum(run.table.received or len(run.table) for run in conversations.runs)
        attributes = not brief or in_scope * len(numbers) <= TRACES_SCANNED_BRIEFLY * len(conversations)
        self.requests = Requests(
            conversations, numbers, lead.seen, trusted, attributes=attributes, embeddings=embeddings
        )

    def slices(self) -> tuple[list[Slice], list[Slice], Design]:
        """Findings, hints, and the design that the behaviours are related to."""
        groups = list(self._groups())[:MOST_GROUPS]
        lead = self._designs[0]
        if groups and isinstance(lead, TwoRuns) and lead.significance.verdict != "regression":
            lead = groups[0].design
        slices = [self._group_slice(str(number), each) for number, each in enumerate(groups, 1)]
        if self._brief:
            return slices, [], lead
        everything = np.ones(len(self._conversations), bool)
        general = self._for_behaviours(lead, everything, TURNS_READ)
        insides = [self._for_behaviours(each.design, each.members, TURNS_READ_A_GROUP) for each in groups]
        numbers = np.unique(np.concatenate([general, *insides]))
        behaviours = Behaviours(self._conversations, numbers, self.requests.affected)
        level, suspects = self._options.level, []
        for at, each in enumerate(groups):
            # A group is a finding already, so looking inside it is no further chance of a false alarm.
            found = behaviours.differences(each.design, each.members[numbers], level, 1, MOST_BEHAVIOURS)
            found = [one for one in found if one.harm * (1 if each.group.worse else -1) >= 0][:MOST_INSIDE]
            suspects += [one.fact for one in found[:1] if each.group.worse and each.design is lead]
            inside = self._behaviour_slices(behaviours, found, each.design, each.members)
            named = [replace(one, name=f"{at + 1}.{number}") for number, one in enumerate(inside, 1)]
            slices[at] = replace(slices[at], behaviours=named)
        searched, searches = np.isin(numbers, general), 1 / (1 - REQUESTS_SHARE)
        found = behaviours.differences(lead, searched, level, searches, MOST_BEHAVIOURS, suspects)
        overall = self._behaviour_slices(behaviours, found, lead, everything)
        slices += [replace(one, name=str(number)) for number, one in enumerate(overall, len(groups) + 1)]
        if not (isinstance(lead, OneRun) and (looser := lead.by_conversation())):
            return slices, [], lead
        # A suite has few tasks, so what plainly marks its failures may not be shown for tasks at large.
        told = {each.fact for one in found for each in (one, *one.echoes)}
        new = [
            replace(one, p_adjusted=nan)
            for one in behaviours.differences(looser, searched, level, searches, MOST_BEHAVIOURS)
            if told.isdisjoint(each.fact for each in (one, *one.echoes))
        ]
        hints = self._behaviour_slices(behaviours, new, lead, everything)
        return slices, [replace(one, name=str(n)) for n, one in enumerate(hints, len(slices) + 1)], lead

    def notes(self) -> Iterator[str]:
        if not to_numpy(pc.binary_length(self.requests.texts)).any():
            yield "no request's text was recorded, so only tags could mark a group"
        elif (share := self.requests.commonest_share()) > MOSTLY_ALIKE_FROM:
            yield (
                f"{share:.0%} of the conversations open with the same words, and later turns are not read; "
                "tag each with what it is about"
            )
        if self.requests.affected and isinstance(self._designs[0], TwoRuns):
            names = ", ".join(sorted({name for _, name in self.requests.affected}))
            yield f"the versions differ in {names}, which they may have set, so no group goes by that"

    def _groups(self) -> Iterator[_Found]:
        """The worse come first. Each must also pass the comparison's own test, on all its traces."""
        candidates = [(design, group) for design in self._designs for group in self._groups_of(design)]
        told = np.zeros(len(self._conversations), bool)
        found = []
        for (design, group), members in zip(candidates, self._members(candidates), strict=True):
            effect = design.group_effect(members)
            drop = (-effect.delta if isinstance(design, TwoRuns) else effect.delta) * (
                1 if group.worse else -1
            )
            if reaches(drop, design.threshold) and is_significant(
                effect, effect.p_value, self._options.level
            ):
                found.append((not group.worse, -drop * members.sum(), _Found(design, group, members, effect)))
        for *_, each in sorted(found, key=lambda item: item[:2]):
            if told[each.members].mean() < SAME_GROUP_FROM:
                told |= each.members
                yield each

    def _groups_of(self, design: Design) -> list[Group]:
        seen, level = design.seen.take(self.requests.numbers), self._options.level
        searches = len(self._designs) / REQUESTS_SHARE
        worse = find_groups(design, seen, self.requests, level, searches)
        # Gains are looked for only where the total gained, so they add next to no false alarms.
        gained = (
            isinstance(design, TwoRuns) and design.significance.significant and design.significance.delta > 0
        )
        if self._brief or not gained:
            return worse
        rest = ~np.any([np.zeros(len(seen), bool), *(group.members for group in worse)], axis=0)
        mirrored = replace(seen, value=1 - seen.value, weight=seen.weight * rest)
        better = find_groups(design, mirrored, self.requests, level, searches)
        return worse + [replace(group, worse=False) for group in better]

    def _members(self, candidates: list[tuple[Design, Group]]) -> list[Bools]:
        """Of all conversations. Under one rule, each is in one group at most."""
        requests, vocabulary = self.requests, self.requests.vocabulary
        members = [np.zeros(len(self._conversations), bool) for _ in candidates]
        for own, (_, group) in zip(members, candidates, strict=True):
            own[requests.numbers] = group.members
        if self._brief or not candidates or len(requests.numbers) == self.scored:
            return members
        terms = {term for _, group in candidates for part in group.parts for term in part.terms}
        tags = {
            vocabulary.tags[term - vocabulary.first_tag] for term in terms if term >= vocabulary.first_tag
        }
        for numbers, features in requests.everything(tags):
            free = {design.rule.name: design.seen.weight[numbers] > 0 for design in self._designs}
            for own, (design, group) in zip(members, candidates, strict=True):
                own[numbers] = inside = group.contains(features) & free[design.rule.name]
                free[design.rule.name] &= ~inside
        return members

    def _group_slice(self, name: str, found: _Found) -> Slice:
        design, group, requests = found.design, found.group, self.requests
        within = np.ones(len(found.members), bool)
        if self._brief:
            within = np.isin(np.arange(len(within)), requests.numbers)
        portrait = Portrait(group, requests, design.seen.take(requests.numbers))
        fields = {"name": name, "label": portrait.label(), "p_adjusted": group.p_adjusted}
        measured = self._slices.measured(design, "request", found.members, within, found.effect, **fields)
        if self._brief:
            return measured
        places = portrait.by_typicality()
        ranked = requests.numbers[places]
        typical = places[: max(len(places) // 2, TYPICAL)]  # the fringe may have strays
        texts = requests.texts.take(typical[:: max(len(typical) // TYPICAL, 1)]).to_pylist()
        measured = replace(measured, requests=list(dict.fromkeys(filter(None, texts)))[:TYPICAL])
        in_b = design.sides(design.seen).in_b[ranked]
        examples = [
            replace(each, request=portrait.quote(each.request))
            for each in self._examples(design, [ranked[~in_b], ranked[in_b]], worse=group.worse)
        ]
        a_ids, b_ids = self._slices.trace_ids(design, found.members)
        return replace(measured, examples=examples, a_trace_ids=a_ids, b_trace_ids=b_ids)

    def _examples(self, design: Design, ranked: Sequence[Ints], *, worse: bool = True) -> list[Example]:
        found = self._slices.examples(design, ranked, worse=worse)
        texts = self.requests.stock_lines.cut(pa.array([each.request for each in found], pa.string()))
        return [replace(each, request=text) for each, text in zip(found, texts.to_pylist(), strict=True)]

    def _for_behaviours(self, design: Design, within: Bools, turns: int) -> Ints:
        """From among the conversations whose requests were read."""
        eligible = np.zeros(len(within), bool)
        eligible[self.requests.numbers] = True
        traces = sum(len(run.table) for run in self._conversations.runs)
        size = max(turns * len(within) // traces, turns // 20)
        return sample(design.seen, eligible & within & (design.seen.weight > 0), size, paired=self._paired)

    def _behaviour_slices(
        self, behaviours: Behaviours, found: list[Behaviour], design: Design, within: Bools
    ) -> Iterator[Slice]:
        level, numbers = self._options.level, behaviours.numbers
        in_b, searched = design.sides(design.seen).in_b[numbers], (within & (design.seen.weight > 0))[numbers]

        sides = design.sides(design.seen).take(numbers)
        sides = replace(sides, weight=sides.weight * searched)
        for behaviour in found:
            holds = self._holders(behaviour, numbers, within)
            effect = design.behaviour_effect(holds, within)
            if not is_significant(effect, effect.p_value, level) or (effect.delta > 0) != behaviour.more:
                continue
            said, echoes = described(behaviour, behaviours, sides)
            fields = {"name": "", "label": said, "p_adjusted": behaviour.p_adjusted, "echoes": echoes}
            measured = self._slices.measured(design, "behaviour", holds, within, effect, **fields)
            # A behaviour that became rarer leads to B's conversations that lack it, and A's that have it.
            in_b_all = design.sides(design.seen).in_b
            members = within & (holds if behaviour.more else holds ^ in_b_all)
            ranked = [
                numbers[searched & ~in_b & ~behaviour.shown],
                numbers[searched & in_b & behaviour.shown],
            ]
            a_ids, b_ids = self._slices.trace_ids(design, members)
            examples = self._examples(design, ranked)
            yield replace(measured, examples=examples, a_trace_ids=a_ids, b_trace_ids=b_ids)

    def _holders(self, behaviour: Behaviour, numbers: Ints, within: Bools) -> Bools:
        """Of all conversations, or at least of those `within`."""
        if len(numbers) == self.scored and behaviour.fact.kind != "phrase":
            holds = np.zeros(len(self._conversations), bool)
            holds[numbers] = behaviour.holds
            return holds
        if behaviour.fact not in self._held:
            if not within.all():
                return self._conversations.holders(behaviour.fact, np.flatnonzero(within))
            self._held[behaviour.fact] = self._conversations.holders(behaviour.fact)
        return self._held[behaviour.fact]
