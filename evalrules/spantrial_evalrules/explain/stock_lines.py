"""Long requests, cut so that a banner, a template or a disclaimer does not crowd out what was asked."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spantrial_evalrules.arrow import to_numpy

KEPT, KEPT_OF_STOCK_LINE = 400, 100  # characters
STOCK_FROM = 0.05  # of the long requests
FEWEST_USES = 5


class StockLines:
    """The lines that many of a sample's long requests share. They are found before any outcome is read."""

    def __init__(self, texts: pa.Array) -> None:
        long = texts.filter(_is_long(texts))
        lines, uses = pc.value_counts(pc.list_flatten(pc.split_pattern(long, "\n"))).flatten()
        self._lines = lines.filter(to_numpy(uses) >= max(STOCK_FROM * len(long), FEWEST_USES))

    def cut(self, texts: pa.Array) -> pa.Array:
        """Of each long text, its own lines, and then the start of each stock one, which may name a task."""
        is_long = _is_long(texts)
        split = pc.split_pattern(texts.filter(is_long), "\n")
        lines = pc.list_flatten(split)
        stock = to_numpy(pc.is_in(lines, self._lines))
        newline, parts = pa.scalar("\n", texts.type), []
        for chosen, longest in (~stock, KEPT), (stock, KEPT_OF_STOCK_LINE):
            starts = pc.utf8_slice_codeunits(lines.filter(chosen), 0, longest)
            offsets = np.append(0, np.cumsum(chosen))[to_numpy(split.offsets)]
            joined = pc.binary_join(pa.ListArray.from_arrays(offsets, starts), newline)
            parts.append(pc.utf8_slice_codeunits(joined, 0, KEPT))
        cut = pc.utf8_trim_whitespace(pc.binary_join_element_wise(*parts, newline))
        return pc.replace_with_mask(texts, is_long, cut)


def _is_long(texts: pa.Array) -> pa.Array:
    return pc.greater(pc.utf8_length(texts), pa.scalar(KEPT, pa.int32()))
