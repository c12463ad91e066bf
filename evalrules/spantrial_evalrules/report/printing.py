"""What a result does when it is shown or turned into data."""

from typing import Any

from spantrial_evalrules.report.data import to_dict
from spantrial_evalrules.report.text import to_text


class PrintsAsReport:
    """For a subclass of `Findings` or `RankingFindings`."""

    def __repr__(self: Any) -> str:
        return to_text(self)

    def _repr_html_(self: Any) -> str:
        from spantrial_evalrules.report.html import to_notebook  # Jinja is slow to import

        return to_notebook(self)

    def to_dict(self: Any) -> dict[str, Any]:
        """The fields in JSON's types, as in the JSON report."""
        return to_dict(self)
