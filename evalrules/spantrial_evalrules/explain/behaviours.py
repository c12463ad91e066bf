"""Why: what the agent does more or less often in B, with each cause apart from its echoes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import sqrt
from typing import get_args

import numpy as np
from scipy import sparse

from spantrial_evalrules.explain.contrast import TINY, Observations, drop_z
from spantrial_evalrules.explain.designs import Design, outcomes
from spantrial_evalrules.explain.facts import FEWEST_HOLDERS, Facts, column_mask
from spantrial_evalrules.explain.phrases import Phrases
from spantrial_evalrules.explain.requests import rates
from spantrial_evalrules.explain.source import Conversations, Fact, Kind
from spantrial_evalrules.stats.arrays import Bools, Ints

KINDS: tuple[Kind, ...] = get_args(Kind)  # what may cause another comes before it
OF_A_CALL = ("argument", "argument_form", "argument_given", "error", "error_message", "repeats")
SYMPTOMS = ("turns", "tag", "attribute", "answer", "phrase", "reason")
# Kinds with many facts share the level, so that the few tools are not drowned among the phrases.
FAMILIES = (
    ("tool", "hand_off", "no_tool", "crash", "model"),
    ("error", "error_message"),
    ("argument", "argument_form", "argument_given"),
    ("order", "repeats"),
    SYMPTOMS,
)
FULLY_TESTED = 40  # facts of a family
MOST_ECHOES, MOST_SYMPTOMS = 3, 2
RIVAL_FROM = 0.6  # a behaviour may be the cause of another if its z is this share of the other's
PART_FROM = 0.15  # or a part of its cause, if its harm is this share of the other's
ECHO_BELOW = 0.4  # the share of its change that is left without the cause
LINKED_FROM = 3  # standard errors between the outcomes with it and without it


@dataclass(frozen=True, eq=False)
class Behaviour:
    fact: Fact
    holds: Bools  # of the conversations searched
    more: bool  # in B
    z: float
    p_adjusted: float
    link: float  # how much lower the outcome is where it holds
    harm: float  # how much of a drop goes with it; below 0 for a gain
    usual: bool  # it comes with most of A's failures too, as a hand-off does, so it says little of why
    echoes: list["Behaviour"] = field(default_factory=list)

    @property
    def shown(self) -> Bools:
        """Where it is as B tends to be."""
        return self.holds if self.more else ~self.holds


class Behaviours:
    """Of a sample of conversations. `tags` are the kinds and names of those that the agent may have set."""

    def __init__(self, conversations: Conversations, numbers: Ints, tags: set[tuple[str, str]]) -> None:
        self.numbers = numbers
        kinds = [
            kind for kind in KINDS if kind not in ("tag", "attribute") or any(kind == k for k, _ in tags)
        ]
        self._facts = Facts.of(
            len(numbers), *conversations.read(numbers, lambda s, keys: s.facts(keys, kinds))
        )
        places, answers = conversations.read(numbers, lambda source, keys: source.answers(keys))
        self._phrases = Phrases(len(numbers), places, answers["text"].combine_chunks())
        self._members = sparse.hstack([self._facts.members, self._phrases.members], format="csc")
        self._columns = {fact: column for column, fact in enumerate(self._facts.names)}
        reasons = Counter(fact.subject for fact in self._facts.names if fact.kind == "reason")

        def family(fact: Fact) -> int:
            # A rule's only reason says no more than that the rule failed.
            if (fact.kind == "reason" and reasons[fact.subject] == 1) or (
                fact.kind in ("tag", "attribute") and fact[:2] not in tags
            ):
                return -1
            return next(at for at, kinds in enumerate(FAMILIES) if fact.kind in kinds)

        phrases = np.full(self._phrases.members.shape[1], len(FAMILIES) - 1)
        self._families = np.concatenate([np.fromiter(map(family, self._facts.names), int), phrases])

    def differences(
        self,
        design: Design,
        within: Bools,
        level: float,
        searches: float,
        most: int,
        suspects: Sequence[Fact] = (),
    ) -> list[Behaviour]:
        """Among the conversations `within` the sample. Those that go with a worse outcome come first.

        So do `suspects`, which a group of requests has shown, though they may be harmless elsewhere.
        """
        seen = design.seen.take(self.numbers)
        baseline = replace(seen, weight=seen.weight * ~seen.in_b)
        seen = replace(seen, weight=seen.weight * within)
        sides = design.sides(seen)
        rough = rates(self._members, sides).rough_z()
        counts = self._members.T @ (seen.weight > 0).astype(np.float32)
        families = np.where(counts >= FEWEST_HOLDERS, self._families, -1)
        present = np.unique(families[families >= 0])
        found = []
        for family in present:
            own = np.flatnonzero(families == family)
            tests = 2 * len(own) * len(present) * searches
            for column in own[np.argsort(-np.abs(rough[own]), kind="stable")[:FULLY_TESTED]].tolist():
                holds, more = column_mask(self._members, column), bool(rough[column] < 0)
                z = drop_z(sides.of(holds ^ more))
                if design.p_value(z) * tests > level:
                    continue
                fact = self._fact(column)
                if (given := self._given(fact)) is not None and not self._differs(sides, holds ^ more, given):
                    continue
                link, (a, b, *_) = _link(seen, holds), sides.of(holds).means()
                harm = float(b - a) * link
                if any(fact == each or _same_argument(fact, each) for each in suspects):
                    harm = max(abs(harm), TINY)
                usual = fact.kind not in OF_A_CALL and _marks_failures(baseline, holds ^ (not more))
                found.append(Behaviour(fact, holds, more, z, design.p_value(z) * tests, link, harm, usual))
        return list(map(self._spelled, self._causes(found, sides, most)))

    def share(self, fact: Fact, among: Bools) -> float:
        if fact not in self._columns or not among.any():
            return 0.0
        return float(column_mask(self._members, self._columns[fact])[among].mean())

    def commonest_error(self, tool: str, among: Bools) -> str:
        messages = {
            fact.detail: int((column_mask(self._members, column) & among).sum())
            for fact, column in self._columns.items()
            if fact.kind == "error_message" and fact.subject == tool
        }
        return max(messages, key=messages.__getitem__) if any(messages.values()) else ""

    def _fact(self, column: int) -> Fact:
        known = len(self._facts.names)
        return self._facts.names[column] if column < known else Fact("phrase", "", str(column - known))

    def _spelled(self, behaviour: Behaviour) -> Behaviour:
        """Phrases go by their number until they are told, since spelling one out is slow."""
        fact = behaviour.fact
        fact = self._phrases.fact(int(fact.detail)) if fact.kind == "phrase" else fact
        return replace(behaviour, fact=fact, echoes=list(map(self._spelled, behaviour.echoes)))

    def _given(self, fact: Fact) -> Bools | None:
        """Where its tools were called. An argument has not changed just because its tool is called less."""
        tools = [fact.subject] if fact.kind in OF_A_CALL else list(fact[1:]) if fact.kind == "order" else []
        columns = [self._columns[call] for tool in tools if (call := Fact("tool", tool, "")) in self._columns]
        return (
            np.asarray(np.all([column_mask(self._members, at) for at in columns], axis=0))
            if columns
            else None
        )

    @staticmethod
    def _differs(sides: Observations, unlike_b: Bools, among: Bools) -> bool:
        return drop_z(sides.of(unlike_b).take(among)) >= LINKED_FROM

    def _causes(self, found: list[Behaviour], sides: Observations, most: int) -> list[Behaviour]:
        """Take the behaviour that matters most, or an earlier one that leads to it; then the next."""
        found = sorted(
            found, key=lambda each: (each.fact.kind in SYMPTOMS, each.usual, -max(each.harm, 0), -each.z)
        )
        causes: list[Behaviour] = []
        harmful = np.zeros(len(sides), bool)  # where any of the causes so far shows
        while found and len(causes) < most:
            cause = found[0]
            while earlier := [
                each
                for each in found
                if self._earliest(each) < self._earliest(cause) and _leads_to(each, cause, sides)
            ]:
                cause = earlier[0]
            if cause.harm > 0 and cause.more:
                harmful |= cause.shown
            echoes = [
                each
                for each in found
                if each is not cause
                and cause.harm * each.harm >= 0
                and (
                    _same_argument(cause.fact, each.fact)
                    or _accounts_for(cause.shown, each, sides)
                    or (each.harm > 0 and causes and _accounts_for(harmful, each, sides))
                )
            ]
            found = [each for each in found if each is not cause and each not in echoes]
            symptoms = sum(each.fact.kind in SYMPTOMS for each in causes)
            if cause.fact.kind not in SYMPTOMS or symptoms < MOST_SYMPTOMS:
                causes.append(
                    replace(cause, echoes=_worth_telling(cause, sorted(echoes, key=self._earliest)))
                )
        return causes

    def _earliest(self, behaviour: Behaviour) -> tuple[bool, float, bool, int, float]:
        kind, subject, detail = behaviour.fact
        steps = self._facts.steps
        step = steps.get(subject, np.inf) if kind in ("tool", "order", *OF_A_CALL) else np.inf
        # A swap shows at the place of the call that should have come first.
        step = min(step, steps.get(detail, np.inf)) if kind == "order" else step
        return kind in SYMPTOMS, step, not behaviour.more and kind != "tool", KINDS.index(kind), -behaviour.z


def _link(seen: Observations, holds: Bools) -> float:
    """How much lower the outcome is where it holds; 0 unless that is beyond chance."""
    held, without = outcomes(seen, holds)
    by_side = (replace(seen, in_b=holds).take(own).means() for own in (~seen.in_b, seen.in_b))
    error = seen.value[seen.weight > 0].std() / sqrt(sum(means.information for means in by_side) + TINY)
    return without - held if abs(without - held) >= LINKED_FROM * error else 0.0


def _marks_failures(seen: Observations, shown: Bools) -> bool:
    passes, failures, *_ = means = replace(seen.of(shown), in_b=seen.value < 1).means()
    return bool(means.information > 1 and failures - passes >= 0.5)


def _leads_to(earlier: Behaviour, later: Behaviour, sides: Observations) -> bool:
    """It accounts for all of `later`; or for a part, being as harmful and mostly followed by it."""
    if earlier.harm * later.harm < 0:
        return False
    if earlier.z >= RIVAL_FROM * later.z and (
        _same_argument(earlier.fact, later.fact) or _accounts_for(earlier.shown, later, sides)
    ):
        return True
    if not (later.harm > 0 and earlier.harm > 0 and abs(earlier.link) >= RIVAL_FROM * abs(later.link)):
        return False
    if earlier.harm < PART_FROM * later.harm:
        return False
    return bool(sides.of(later.shown).take(earlier.shown).means().b >= 0.5)


def _same_argument(one: Fact, other: Fact) -> bool:
    """One value that takes the place of another is one change."""

    def argument(fact: Fact) -> tuple[str, str] | None:
        return (fact.subject, re.split("=| like ", fact.detail)[0]) if fact.kind in FAMILIES[2] else None

    return argument(one) is not None and argument(one) == argument(other)


def _accounts_for(cause: Bools, other: Behaviour, sides: Observations) -> bool:
    """Whether they come together in B, and most of the other's change is gone where the cause is absent."""
    counted = sides.weight > 0
    if (cause != other.shown)[counted].mean() <= 0.02 * min(cause[counted].mean(), 0.5):
        return True
    changed = sides.of(other.shown)
    in_b = replace(changed, in_b=cause).take(sides.in_b).means()
    if in_b.information < 1 or (in_b.b - in_b.a) * sqrt(in_b.information) < 1:
        return False
    whole, apart = changed.means(), changed.take(~cause).means()
    left = (apart.b - apart.a) * (1 - sides.of(cause).means().b)
    return bool(left < ECHO_BELOW * (whole.b - whole.a))


def _worth_telling(cause: Behaviour, echoes: list[Behaviour]) -> list[Behaviour]:
    """One for each tool and one quotation, and nothing that only restates the cause."""

    def about(behaviour: Behaviour) -> tuple[str, ...]:
        kind, subject, _ = behaviour.fact
        if kind in ("answer", "phrase"):
            return ("said",)
        family = next(kinds for kinds in FAMILIES if kind in kinds)
        return (kind,) if kind in ("turns", "order", "reason") else (subject, family[0])

    told: dict[tuple[str, ...], Behaviour] = {about(cause): cause}
    for echo in echoes:
        told.setdefault(about(echo), echo)
    return list(told.values())[1 : 1 + MOST_ECHOES]
