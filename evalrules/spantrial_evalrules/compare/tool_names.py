"""Signs that a rule names a tool wrongly, so that it would give every version the same verdicts."""

import re
from collections import Counter

import numpy as np

from spantrial_evalrules.compare.series import Series
from spantrial_evalrules.errors import listing, nearest
from spantrial_evalrules.rules.steps import ToolCalled, ToolNotCalled, ToolOrder


def misnamed_tool(series: Series) -> str:
    """Why there can be no verdict."""
    kind, config = series.spec.kind, series.spec.config
    forbids = kind == ToolNotCalled.kind
    if not (forbids or kind in (ToolCalled.kind, ToolOrder.kind)):
        return ""
    passed = np.append(series.a_grades.column.passed, series.b_grades.column.passed)
    if not len(passed) or (passed != forbids).any():
        return ""
    reads = series.a.run.table.tools_called, series.b.run.table.tools_called
    if not (reads[0] and reads[1]):
        return ""
    called = reads[0]() | reads[1]()
    for name in config.get("tools") or [config["tool"]]:
        if name in called:
            continue
        said = f"neither version calls a tool named {name}"
        # A forbidden tool is meant never to be called, so only a slip of the pen is suspect.
        if near := nearest(name, [each for each in called if not forbids or _is_slip(name, each)]):
            return f"{said}; did you mean {near}?"
        if not forbids:
            return f"{said}; they call {listing(sorted(called))}"
    return ""


def _is_slip(name: str, other: str) -> bool:
    """One letter apart at most, but not as `set_user` is from `get_user`, or `search_v1` from `search_v2`."""
    one, two = (re.sub(r"[\W_]", "", each.casefold()) for each in (name, other))
    extra, missing = Counter(one) - Counter(two), Counter(two) - Counter(one)
    in_digits = any(map(str.isdigit, extra + missing))
    return one[:1] == two[:1] and max(extra.total(), missing.total()) <= 1 and not in_digits
