"""Explanations: how well the groups cover a fault, false alarms, planted behaviours, and speed.

python -m benchmarks.explain [coverage] [alarms] [behaviours] [speed]
"""

import argparse
import os
import random
import resource
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import mean

import numpy as np

import spantrial as st
from benchmarks.harness import apart, print_table
from spantrial import target
from spantrial_collector.store.service import Service
from testkit.bank_requests import bank_requests, coverage, lost_intents, split
from testkit.shop_traffic import FAULTS, evaluated, explained, record, shop

DATA = Path(os.environ.get("SPANTRIAL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
TUNED_ON = ("lost-1", "lost-2", "lost-3")
SEED_TRACES = 10_000
# A large store is made of copies of ingested traces. Each copy has ids, times and a request of its own.
COPIES = {
    "stored_traces": """
        md5(trace_id || $copy) as trace_id, id_tail(md5(trace_id || $copy)) as id_tail,
        session_id || '-' || $copy as session_id, md5(case_id || trace_id || $copy) as case_id,
        split_part(input, ' | ', 1) || ' | '
            || $texts[1 + (hash(trace_id, $copy) % len($texts))::int] as input,
        start_ns + $copy * 86400000000000 as start_ns,
        first_batch + $copy * 1000 as first_batch, batch + $copy * 1000 as batch""",
    "stored_spans": "md5(trace_id || $copy) as trace_id, batch + $copy * 1000 as batch",
}


def measure_coverage(sizes):
    requests, rows = bank_requests(DATA), []
    unseen = sorted({each["intent"] for each in requests}.difference(*lost_intents(DATA).values()))

    def covered(sides, intents):
        return coverage(explained(*sides, embeddings=sizes.embeddings), sides, intents)

    def other_intents(seed, share, failing):
        """Three intents that no classifier lost, of which B fails this share."""
        chance, (a, b) = random.Random(seed), split(requests, "base", seed + 1, share)
        intents = chance.sample(unseen, 3)
        b = [replace(c, passed=False) if c.kind in intents and chance.random() < failing else c for c in b]
        return covered((a, b), intents)

    for share in 0.5, 0.1:
        for name, intents in lost_intents(DATA).items():
            splits = (split(requests, name, seed, share) for seed in range(100, 100 + sizes.splits))
            scores = np.mean([covered(sides, intents) for sides in splits], axis=0)
            rows.append([name, f"{share:.0%}", "yes" if name in TUNED_ON else "no", *scores])
        rows.append(["mean", f"{share:.0%}", "", *np.mean([row[3:] for row in rows[-5:]], axis=0)])
        for failing in 1, 0.5:
            scores = np.mean(
                [other_intents(seed, share, failing) for seed in range(2 * sizes.splits)], axis=0
            )
            rows.append([f"other intents, {failing:.0%} fail", f"{share:.0%}", "no", *scores])
    header = ["Classifier", "Its traffic", "Tuned on", "Precision", "Recall", "F1"]
    print_table(header, ([*row[:3], *(f"{score:.2f}" for score in row[3:])] for row in rows))


def _shop_with(seed, count, share, *, users=0, failing=0.1, words=None):
    """One version on both sides. Users differ in how often they fail, and each has words of their own."""
    chance, sides = random.Random(seed), ([], [])
    people = [(chance.random() < share, chance.betavariate(0.5, 2)) for _ in range(users)]
    for chat in shop(count, seed, failing=failing):
        chat.request, in_b = chance.choice(words)["text"], chance.random() < share
        if users:
            chat.user = 1 + int(users * chance.random() ** 3)
            in_b, fails = people[chat.user - 1]
            chat.request = random.Random(chat.user * 3 + chance.randrange(3)).choice(words)["text"]
            chat.passed = chance.random() > fails
        sides[in_b].append(chat)
    return sides


def _ramp(seed, words):
    """B's share grows from 5% to 95% while requests about cards get harder."""
    chance, sides = random.Random(seed), ([], [])
    for chat in shop(4_000, seed):
        chat.request, late = chance.choice(words)["text"], chat.start / 86_400
        chat.passed = chance.random() > 0.1 + 0.5 * late * ("card" in chat.request)
        sides[chance.random() < 0.05 + 0.9 * late].append(chat)
    return sides


def _paired(seed, words):
    chance = random.Random(seed)
    tasks = [(each["text"], chance.betavariate(2, 1)) for each in chance.sample(words, 300)] * 4
    sides = [shop(len(tasks), (seed, name)) for name in "ab"]
    return [
        [
            replace(c, request=text, passed=chance.random() < rate)
            for c, (text, rate) in zip(side, tasks, strict=True)
        ]
        for side in sides
    ]


def _spread(seed, requests, share):
    """B fails a tenth of what it would have solved, whatever the request."""
    chance, (a, b) = random.Random(-seed - 1), split(requests, "base", seed, share)
    return a, [replace(chat, passed=chat.passed and chance.random() > 0.1) for chat in b]


def measure_alarms(sizes):
    words = bank_requests(DATA)

    def rules(seed):
        chance = np.random.default_rng(seed)
        sides = _shop_with(seed, 3_000, 0.5, words=words)
        more = {f"rule {n}": [chance.random(len(side)) > 0.2 for side in sides] for n in range(4)}
        return explained(*sides, rules=more)

    def alone(seed):
        chats, _ = _shop_with(seed, 3_000, 0, users=300, words=words)
        return explained(chats)

    cases = {
        "banking, one classifier on both sides": lambda seed: explained(*split(words, "base", seed)),
        "banking, retrained": lambda seed: explained(*split(words, "retrained", seed)),
        "5% canary, 99% pass": lambda seed: explained(*_shop_with(seed, 6_000, 0.05, failing=0, words=words)),
        "150 a side": lambda seed: explained(*_shop_with(seed, 300, 0.5, failing=0.4, words=words)),
        "heavy users, 10% canary": lambda seed: explained(
            *_shop_with(seed, 4_000, 0.1, users=400, words=words)
        ),
        "ramp, one topic gets harder": lambda seed: explained(*_ramp(seed, words)),
        "paired, 300 tasks x 4": lambda seed: explained(*_paired(seed, words), paired=True),
        "a monitor": lambda seed: explained(*_shop_with(seed, 3_000, 0.5, words=words), live=True),
        "five rules": rules,
        "one run, heavy users": alone,
        "an even drop of 9 points": lambda seed: explained(*_spread(seed, words, 0.5)),
        "an even drop, 10% canary": lambda seed: explained(*_spread(seed, words, 0.1)),
    }

    def row(name):
        kinds = [{each.kind for each in cases[name](seed).slices} for seed in range(sizes.comparisons)]
        return name, f"{mean('request' in each for each in kinds):.1%}", f"{mean(map(bool, kinds)):.1%}"

    names = [name for name in cases if sizes.only in name]
    print_table(["No group differs", "A group of requests", "Any finding"], map(row, names))


def measure_behaviours(sizes):
    def row(fault, count):
        found = [
            explained(shop(count, seed), shop(count, -seed, fault)) for seed in range(1, sizes.faults + 1)
        ]
        told = [[each.label for each in one.slices if each.kind == "behaviour"] for one in found]
        first = mean(bool(labels) and labels[0].startswith(FAULTS[fault]) for labels in told)
        return fault, f"{count:,}", f"{first:.0%}", f"{mean(map(len, told)):.1f}"

    header = ["Planted fault", "Conversations a side", "Comes first", "Behaviours listed"]
    print_table(header, (row(fault, count) for fault in FAULTS for count in (500, 2_000)))


def fill(folder, count):
    """Real requests, answered by the shop's agent, of which v2 has a fault in an argument."""
    os.environ["SPANTRIAL_DATA_DIR"] = str(folder)
    requests = bank_requests(DATA)
    for version, fault in ("v1", None), ("v2", "argument"):
        chats, chance = shop(min(count, SEED_TRACES), version, fault), random.Random(version)
        record(
            [replace(c, request=f"{c.request} | {chance.choice(requests)['text']}") for c in chats], version
        )
    st.sql("from traces limit 1")
    texts = {"texts": [each["text"] for each in requests]}
    with closing(Service(folder)) as service:
        for table, changes in COPIES.items():
            seed = service.database.read(f"from {table}")
            for copy in range(1, count // SEED_TRACES):
                with service.database.transaction(seed=seed) as cursor:
                    cursor.execute(
                        f"insert into {table} select * replace ({changes}) from seed",
                        {"copy": copy} | (texts if "$texts" in changes else {}),
                    )
    evaluated("v1"), evaluated("v2")


def timed(folder, what):
    """Seconds, CPU seconds and peak MB. Imports are not timed."""
    import spantrial_evalrules.explain.engine  # noqa: F401

    target.choose(target.resolve(data_dir=folder)._replace(endpoint=None))
    explain, compare = st.evals.explain, st.evals.compare
    started, cpu = time.perf_counter(), time.process_time()
    found = explain("v1", "v2") if what == "explain" else compare("v1", "v2")
    report = "gift" if what == "compare" else str(found)
    seconds = time.perf_counter() - started, time.process_time() - cpu
    assert "gift" in report, report
    return *(
        f"{each:.1f}" for each in seconds
    ), f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f}"


def measure_speed(sizes):
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for count in sizes.traces:
            if not (folder := Path(sizes.keep or scratch, str(count))).exists():
                apart(fill, folder, count)
            for what in "explain", "compare", "compare and print":
                rows.append([what, f"{count:,}", *apart(timed, folder, what)])
    print_table(["Work", "Traces a side", "Seconds", "CPU seconds", "Peak MB"], rows)


def main():
    parts = {
        "coverage": measure_coverage,
        "alarms": measure_alarms,
        "behaviours": measure_behaviours,
        "speed": measure_speed,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="by default all")
    parser.add_argument("--splits", type=int, default=5, help="of the requests, for each classifier")
    parser.add_argument("--embeddings", action="store_true", help="for coverage")
    parser.add_argument("--comparisons", type=int, default=200, help="for each rate of false alarms")
    parser.add_argument("--only", default="", help="the rates of false alarms whose names have these words")
    parser.add_argument("--faults", type=int, default=20, help="comparisons for each planted fault")
    parser.add_argument(
        "--traces", type=int, nargs="+", default=[10_000, 1_000_000], help="a side, for speed"
    )
    parser.add_argument("--keep", help="a folder in which to keep those stores, and use them again")
    sizes = parser.parse_args()
    for name in sizes.parts or parts:
        parts[name](sizes)


if __name__ == "__main__":
    main()
