"""Whether a split gave each version the share that it stated. If not, the two sides are no random samples."""

from math import log

from scipy.special import bdtr, bdtrc, betaln

from spantrial_evalrules.compare.matching import Match
from spantrial_evalrules.report.results import SplitCheck, SplitStage
from spantrial_evalrules.runs.table import Stage

# A false mismatch blocks a sound release, and a real one is soon far beyond chance.
LEVEL, LEVEL_OVER_LOOKS = 0.001, 0.005
PRIOR_KEYS = 20  # how closely a mismatch is expected to lie to the stated share
MOVED_SHARE = 0.1  # of the missing keys; from here on, keys under other versions are the likely cause


def check_split(matched: Match) -> SplitCheck | None:
    if not matched.b.randomised or not (split := matched.b.table.split):
        return None
    a, b = str(matched.a.table.agent_version), str(matched.b.table.agent_version)
    together = [stage for stage in split.stages if stage.shares.get(a) and stage.shares.get(b)]
    stages = [_tested(stage, a, b, len(together), matched.live) for stage in together]
    cause = next(
        (
            _cause(matched, stage, tested)
            for stage, tested in zip(together, stages, strict=True)
            if tested.mismatch
        ),
        "",
    )
    current = max(split.stages, key=lambda stage: stage.ended)
    return SplitCheck(name=split.name, b_share=current.shares.get(b, 0.0), stages=stages, mismatch=cause)


def _tested(stage: Stage, a: str, b: str, tests: int, live: bool) -> SplitStage:
    a_keys, b_keys = stage.keys.get(a, 0), stage.keys.get(b, 0)
    share, keys = stage.shares[b] / (stage.shares[a] + stage.shares[b]), a_keys + b_keys
    if live:  # a mixture of likelihood ratios, which chance keeps below 1 / level at every look
        prior = PRIOR_KEYS * share, PRIOR_KEYS * (1 - share)
        mixture = betaln(prior[0] + b_keys, prior[1] + a_keys) - betaln(*prior)
        mismatch = mixture - b_keys * log(share) - a_keys * log(1 - share) >= log(tests / LEVEL_OVER_LOOKS)
    else:
        mismatch = 2 * min(bdtr(b_keys, keys, share), bdtrc(b_keys - 1, keys, share)) <= LEVEL / tests
    return SplitStage(
        started=stage.started, stated_share=share, a_keys=a_keys, b_keys=b_keys, mismatch=bool(mismatch)
    )


def _cause(matched: Match, stage: Stage, tested: SplitStage) -> str:
    keys = tested.a_keys + tested.b_keys
    b_is_short = tested.b_keys < tested.stated_share * keys
    short, other = (run.table for run in ((matched.b, matched.a) if b_is_short else (matched.a, matched.b)))
    missing = abs(tested.b_keys - tested.stated_share * keys)
    strays = {version: count for version, count in stage.keys.items() if not stage.shares.get(version)}
    if sum(strays.values()) >= MOVED_SHARE * missing:
        stray = max(strays, key=strays.__getitem__) or "no version"
        cause = f"traces in the split are labelled {stray}, so an inner st.using overrides its choice"
    elif stage.keys_in_several >= MOVED_SHARE * missing:
        cause = (
            f"{stage.keys_in_several:,} keys met several versions, "
            "so a fallback or an inner st.using overrides its choice"
        )
    elif short.dropped_spans > other.dropped_spans:
        cause = f"the SDK dropped {short.dropped_spans:,} spans of {short.label}"
    else:
        cause = (
            f"traces of {short.label} are lost, as when it crashes, hangs or is not traced on some path, "
            f"or they are labelled {other.label}"
        )
    return (
        f"{matched.b.table.label} got {tested.b_keys / keys:.1%} of {keys:,} keys where the split stated "
        f"{tested.stated_share:.1%} (from {stage.started:%Y-%m-%d %H:%M} UTC); most likely {cause}"
    )
