import pytest

from tests.support.pages import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    problems, opened = [], browser.new_page()
    opened.on("console", lambda message: problems.append(message.text))
    opened.on("pageerror", problems.append)
    yield opened
    opened.close()
    assert not [each for each in problems if not str(each).startswith("Failed to load resource")]  # a refusal
