"""The `spantrial_suite` fixture. pytest loads this module in every project, so it imports next to nothing."""

from typing import TYPE_CHECKING

import pytest

from spantrial import install

if TYPE_CHECKING:
    from spantrial.trials.pytest_suites import SuiteCheck


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the plugin's options to `parser`."""
    group = parser.getgroup("spantrial")
    group.addoption(
        "--spantrial-update-baseline",
        action="store_true",
        help="Save each suite's run as its baseline, in place of checking it.",
    )
    group.addoption(
        "--spantrial-cannot-tell",
        choices=("fail", "skip", "pass"),
        default="fail",
        help="What becomes of a suite whose verdict is 'cannot tell'. Default: fail.",
    )


@pytest.fixture
def spantrial_suite(request: pytest.FixtureRequest) -> "SuiteCheck":
    """Runs a task suite and holds it to its baseline: `spantrial_suite("tasks.yaml", agent)`."""
    install.guard_light_install()  # again, since pytest's import hook may have gone in front of ours
    from spantrial.trials.pytest_suites import SuiteCheck

    return SuiteCheck(request)
