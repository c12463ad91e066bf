"""Was it the version or the traffic? Deltas by segment, and one delta at the same mix."""

from dataclasses import replace

import numpy as np

from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.compare.series import Observed, Series
from spantrial_evalrules.compare.significance import Assessment, significance
from spantrial_evalrules.compare.unpaired import unpaired
from spantrial_evalrules.report.results import Segment, Significance
from spantrial_evalrules.runs.table import NO_SEGMENT
from spantrial_evalrules.stats.arrays import Ints
from spantrial_evalrules.stats.decision import EXIT_CODES, reaches
from spantrial_evalrules.stats.multiple import holm
from spantrial_evalrules.verdict import Level

MOST_SEGMENTS = 50  # the largest are listed; all count in the adjusted delta
THIN_OVERLAP = 0.9


def with_segments(assessed: Assessment, options: Options) -> Assessment:
    if not options.by or assessed.measured.refusal:
        return assessed
    segments, adjusted = _by_segment(assessed.measured.series, options)
    return _heed_mix(replace(assessed, segments=segments, adjusted=adjusted), adjusted, options)


def _by_segment(series: Series, options: Options) -> tuple[list[Segment], Significance]:
    names = sorted({*series.a.run.table.segment_names, *series.b.run.table.segment_names})
    a_codes, b_codes = (_codes(side, names, series.spec.level) for side in (series.a, series.b))
    a_sizes, b_sizes = np.bincount(a_codes, minlength=len(names)), np.bincount(b_codes, minlength=len(names))
    sizes, threshold = a_sizes + b_sizes, series.threshold(options)

    listed = [code for code in np.argsort(-sizes, kind="stable")[:MOST_SEGMENTS].tolist() if sizes[code]]
    parts = (replace(series, a=series.a.take(a_codes == at), b=series.b.take(b_codes == at)) for at in listed)
    effects = [unpaired(part, options.level).effect(options.level) for part in parts]
    adjusted_p = holm([effect.p_value if effect.enough else np.nan for effect in effects]).tolist()
    segments = [
        Segment(
            name=names[code],
            a_total=int(a_sizes[code]),
            b_total=int(b_sizes[code]),
            significance=significance("unpaired", effect, p_value, options, threshold),
        )
        for code, effect, p_value in zip(listed, effects, adjusted_p, strict=True)
    ]

    effect = unpaired(series, options.level, (a_codes, b_codes)).effect(options.level)
    adjusted = significance("unpaired", effect, effect.p_value, options, threshold)
    covered = sizes[a_sizes * b_sizes > 0].sum() / max(sizes.sum(), 1)
    if covered < THIN_OVERLAP:
        reason = f"only {covered:.0%} of the traces are in a segment that both sides have"
        adjusted = replace(adjusted, reason=reason)
    return segments, adjusted


def _heed_mix(assessed: Assessment, adjusted: Significance, options: Options) -> Assessment:
    """Withdraw a pass that rests on easier traffic: at the same mix, it is a drop of the threshold."""
    result = assessed.significance
    ruled_out = reaches(-adjusted.delta, assessed.threshold) and result.delta > adjusted.ci_upper
    if EXIT_CODES[result.verdict] or not (adjusted.verdict == "regression" or ruled_out):
        return assessed
    reason = f"at the same mix of {options.by} it got worse; compare the versions on the same traffic"
    return replace(
        assessed, significance=replace(result, verdict="inconclusive", reason=reason), sensitive=True
    )


def _codes(side: Observed, names: list[str], level: Level) -> Ints:
    table, position = side.run.table, {name: code for code, name in enumerate(names)}
    assert table.segment is not None
    codes = np.array([position[name] for name in table.segment_names], np.intp)[table.segment]
    if level == "trace":
        return np.asarray(codes[side.rows])
    # A conversation belongs to the segment of its first turn that has one.
    rows = np.flatnonzero(codes != position.get(NO_SEGMENT))
    sessions, first = np.unique(side.run.session[rows], return_index=True)
    of_session = np.full(side.run.session.max(initial=0) + 1, position.get(NO_SEGMENT, 0))
    of_session[sessions] = codes[rows[first]]
    return of_session[side.run.session[side.rows]]
