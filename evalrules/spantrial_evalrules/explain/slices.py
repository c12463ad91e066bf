"""From what the search found in a sample to slices, whose figures and trace ids are over everything."""

from collections.abc import Sequence
from functools import cached_property
from math import nan

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.explain.designs import Design, TwoRuns, outcomes
from spantrial_evalrules.explain.results import Example, Slice, SliceKind
from spantrial_evalrules.explain.source import Conversations
from spantrial_evalrules.stats.arrays import Bools, Ints
from spantrial_evalrules.stats.decision import Effect

EXAMPLES_A_SIDE = 2


class Slices:
    def __init__(self, conversations: Conversations, options: Options) -> None:
        self._conversations, self._options = conversations, options

    def measured(
        self, design: Design, kind: SliceKind, members: Bools, within: Bools, effect: Effect, **fields: object
    ) -> Slice:
        """Without examples or trace ids. `within` is what it is a part of."""
        seen = design.seen.take(within)
        inside, sides = members[within], design.sides(seen)
        held, without = outcomes(seen, inside)
        if kind == "behaviour" and isinstance(design, TwoRuns) and not effect.b_mean:
            without = nan  # A's conversations without it had no need of it, so they say nothing of its loss
        traffic, whole = float(np.average(inside, weights=seen.weight)), seen.means()
        sign, low, width = 1, 0.0, 1.0
        if isinstance(design, TwoRuns):
            scale = design.series.scale
            sign, low, width = self._options.sign, scale.low, scale.high - scale.low
            part = traffic * effect.delta / width if kind == "request" else effect.delta * (held - without)
            change = float(whole.b - whole.a)
        else:
            part, change = traffic * (without - held), float(1 - whole.b)
        rate_sign = sign if kind == "request" else 1
        counted = inside & (seen.weight > 0)
        runs = self._conversations.runs
        return Slice(
            kind=kind,
            rule_name=design.rule.name,
            a_rate=rate_sign * effect.a_mean + 0.0,
            b_rate=rate_sign * effect.b_mean + 0.0,
            delta=effect.delta,
            ci_lower=effect.lower,
            ci_upper=effect.upper,
            share=part / change if abs(change) > 1e-9 else nan,
            traffic_share=traffic,
            rate_with=sign * (low + width * held) + 0.0,
            rate_without=sign * (low + width * without) + 0.0,
            a_conversations=int((counted & ~sides.in_b).sum()),
            b_conversations=int((counted & sides.in_b).sum()),
            a_run_id=runs[0].table.run_id,
            b_run_id=runs[-1].table.run_id,
            **fields,  # type: ignore[arg-type]
        )

    def trace_ids(self, design: Design, members: Bools) -> tuple[list[str], list[str]]:
        numbers, ids, strings = self._ids
        rows = np.flatnonzero((members & (design.seen.weight > 0))[numbers])
        new = rows[~strings[rows].astype(bool)]
        strings[new] = ids.take(new).to_pylist()
        rows = rows[np.argsort(design.seen.value[numbers[rows]], kind="stable")]
        in_b = design.sides(design.seen).in_b[numbers[rows]]
        return strings[rows[~in_b]].tolist(), strings[rows[in_b]].tolist()

    def examples(self, design: Design, ranked: Sequence[Ints], *, worse: bool = True) -> list[Example]:
        """From each side's `ranked` conversations, the first that show the difference."""
        seen, chosen = design.seen, []
        for side, numbers in enumerate(ranked):
            values = seen.value[numbers] * (1 if bool(side) == worse else -1)
            telling = numbers[values <= np.quantile(values, 0.25)] if len(numbers) else numbers
            if len(numbers) and self._options.metric == "pass_rate":
                telling = numbers[values == values.min()]
            # Spread out, since the most typical requests are nearly the same.
            chosen.append(
                telling[:: max(len(telling) // (2 * EXAMPLES_A_SIDE), 1)][:EXAMPLES_A_SIDE].tolist()
            )
        numbers = np.unique(np.array(chosen[0] + chosen[1], int))
        places, table = self._conversations.read(numbers, lambda s, keys: s.examples(keys, design.rule))
        rows = dict(
            zip(numbers[places].tolist(), table.drop_columns("conversation").to_pylist(), strict=True)
        )
        is_rate = self._options.metric == "pass_rate"
        return [
            Example(
                side="b" if side else "a", passed=bool(seen.value[n] == 1) if is_rate else None, **rows[n]
            )
            for side, own in enumerate(chosen)
            for n in own
            if n in rows
        ]

    @cached_property
    def _ids(self) -> tuple[Ints, pa.ChunkedArray, NDArray[np.object_]]:
        """Each turn's conversation and trace id, and room for the id as a string that all slices share."""
        conversations = self._conversations
        parts = [
            conversations.numbered(at, source.trace_ids()) for at, source in enumerate(conversations.sources)
        ]
        ids = pa.concat_tables(table for _, table in parts)["trace_id"]
        return np.concatenate([numbers for numbers, _ in parts]), ids, np.empty(len(ids), object)
