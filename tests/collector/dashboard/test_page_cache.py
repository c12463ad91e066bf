import threading
import time
from contextlib import closing

import pytest

from spantrial_collector.dashboard.page_cache import PageCache, Pending
from spantrial_collector.store.service import Service
from spantrial_evalrules.errors import Unavailable


@pytest.fixture
def ask(tmp_path):
    cache = PageCache(2)
    with closing(Service(tmp_path)) as service:

        def get(key, stamp, work, wait=30, **options):
            return cache.get(service, key, stamp, work, time.monotonic() + wait, **options)

        yield get


def test_an_older_answer_stands_in_only_for_its_own_key(ask):
    assert ask("key", 1, lambda: "old") == ask("key", 1, pytest.fail) == ("old", True)
    done = threading.Event()

    def slow():
        done.wait(30)
        return "new"

    assert ask("key", 2, slow, wait=0) == ("old", False)
    with pytest.raises(Pending):
        ask("pruned since", 2, slow, wait=0)
    done.set()
    assert ask("key", 2, pytest.fail) == ("new", True)


def test_a_passing_failure_is_not_kept(ask):
    def fail():
        raise Unavailable("not now")

    with pytest.raises(Unavailable):
        ask("key", 1, fail)
    assert ask("key", 1, lambda: "fine") == ("fine", True)


def test_an_answer_that_only_aged_is_renewed_and_still_counts_as_current(ask):
    ask("key", 1, lambda: "old")
    done = threading.Event()
    assert ask("key", 1, lambda: done.wait(30) and "new", wait=0, max_age=0) == ("old", True)
    done.set()
    assert ask("key", 1, pytest.fail) == ("new", True)
