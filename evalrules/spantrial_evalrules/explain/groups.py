"""Where: groups of requests in which a change is concentrated.

The candidates are every word, pair of words and tag, which are fixed before any outcome is read, so
Bonferroni's correction holds. The one that stands out most is then narrowed or grown to fit, its
conversations are set aside, and the search is made again.
"""

from dataclasses import dataclass, replace
from math import log

import numpy as np

from spantrial_evalrules.explain.contrast import Means, Observations, sums_by_column
from spantrial_evalrules.explain.designs import Design
from spantrial_evalrules.explain.facts import column_mask
from spantrial_evalrules.explain.requests import Features, Requests
from spantrial_evalrules.explain.topics import Topic, learn_topic
from spantrial_evalrules.stats.arrays import Bools, Floats

FEWEST_MEMBERS = 10  # conversations of both sides
FULLY_TESTED = 40  # candidates a round
MOST_ROUNDS = 10
TOPIC_MUST_GAIN = 6  # in squared standard errors, over a plain word, which is easier to read
SAME_TOPIC_FROM = 0.45  # the cosine of two groups' distinctive words


@dataclass(frozen=True)
class Part:
    """The requests that have all of `terms`, and are within `topic`."""

    terms: tuple[int, ...]
    topic: Topic | None = None

    def contains(self, features: Features) -> Bools:
        wanted = np.zeros(features.terms.shape[1], np.float32)
        wanted[list(self.terms)] = 1
        members: Bools = features.terms @ wanted == len(self.terms)
        return members & self.topic.contains(features) if self.topic else members


@dataclass(frozen=True)
class Group:
    parts: tuple[Part, ...]
    members: Bools  # of the sample
    p_adjusted: float
    worse: bool = True

    def contains(self, features: Features) -> Bools:
        return np.asarray(np.any([part.contains(features) for part in self.parts], axis=0))


def find_groups(
    design: Design, seen: Observations, requests: Requests, level: float, searches: float
) -> list[Group]:
    """The groups that did worse than the rest, in the order found. `searches` share the level."""
    scored = seen.weight > 0
    candidates = requests.by_term.T @ scored.astype(np.float32) >= FEWEST_MEMBERS
    tags = np.arange(len(candidates)) >= requests.vocabulary.first_tag
    # Words and tags get half of the level each, so that a few tags are not drowned among the words.
    families = [count for family in (~tags, tags) if (count := int((candidates & family).sum()))]
    if not families:
        return []
    tests = np.where(tags, families[-1], families[0]) * len(families) * searches
    groups: list[Group] = []
    for _ in range(MOST_ROUNDS):
        search = _Search(design, seen, requests)
        zs = search.best(np.ones(len(seen), bool), candidates)
        p_values = {column: design.p_value(z) * tests[column] for column, z in zs.items()}
        if not (passed := [column for column, p_value in p_values.items() if p_value <= level]):
            break
        seed = max(passed, key=lambda column: (round(zs[column], 6), tags[column]))
        part = search.fit(seed, zs[seed], candidates)
        found = Group((part,), part.contains(requests.features) & (seen.weight > 0), float(p_values[seed]))
        groups = _merged(groups, found, requests)
        seen = replace(seen, weight=seen.weight * ~found.members)
    return groups


class _Search:
    """Among the conversations that still have a weight."""

    def __init__(self, design: Design, seen: Observations, requests: Requests) -> None:
        self._design, self._seen, self._requests = design, seen, requests
        self._columns = seen.columns()

    def best(self, within: Bools, candidates: Bools) -> dict[int, float]:
        """By term, how far the conversations `within` that have it stand out. Of the likeliest only."""
        by_term = self._requests.by_term
        sums = sums_by_column(by_term, self._columns * within[:, None])[candidates]
        group, rest = Means.of(sums), Means.of(self._seen.sums - sums)
        known = rest.information / (rest.information + group.information + 1e-9) if rest.a_size.any() else 1
        rough = self._design.against_rest(group, rest).rough_z() * np.sqrt(known)
        likeliest = np.flatnonzero(candidates)[np.argsort(-rough, kind="stable")[:FULLY_TESTED]]
        return {column: self._z(column_mask(by_term, column) & within) for column in likeliest.tolist()}

    def fit(self, seed: int, z: float, candidates: Bools) -> Part:
        """The seed itself, the seed with a second term, or a topic: the simplest that fits as well as any."""
        requests, part = self._requests, Part((seed,))
        members = column_mask(requests.by_term, seed)
        second, narrowed_z = max(self.best(members, candidates).items(), key=lambda pair: pair[1])
        if narrowed_z**2 > z**2 + 2 * log(candidates.sum()):  # as much as the best of so many gains by chance
            part, z = Part((seed, second)), narrowed_z
        tags = Part(tuple(term for term in part.terms if term >= requests.vocabulary.first_tag))
        features, free = requests.features, self._seen.weight > 0
        topic = learn_topic(
            self._design, self._seen, features, part.contains(features) & free, tags.contains(features) & free
        )
        grown = replace(tags, topic=topic)
        return grown if topic and self._z(grown.contains(features)) ** 2 > z**2 + TOPIC_MUST_GAIN else part

    def _z(self, members: Bools) -> float:
        return self._design.group_z(self._seen, members)


def _merged(groups: list[Group], found: Group, requests: Requests) -> list[Group]:
    """What is left of a group that was found already joins it."""

    def profile(group: Group) -> Floats:
        vectors = requests.features.vectors
        if any(term >= requests.vocabulary.first_tag for part in group.parts for term in part.terms):
            return np.zeros(vectors.shape[1])
        own = vectors.T @ (group.members / group.members.sum() - 1 / len(group.members))
        return np.asarray(own / (np.sqrt((own**2).sum()) + 1e-9))

    own = profile(found)
    likeness = [float((own * profile(group)).sum()) for group in groups]
    if max(likeness, default=0) < SAME_TOPIC_FROM:
        return [*groups, found]
    same = groups[int(np.argmax(likeness))]
    joined = replace(same, parts=same.parts + found.parts, members=same.members | found.members)
    return [joined if group is same else group for group in groups]
