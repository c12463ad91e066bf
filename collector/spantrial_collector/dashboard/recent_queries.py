"""The queries that were last run in the console, under ids that no other site can make up."""

import hmac
import secrets
import threading

MOST_QUERIES = 1_000
MOST_CHARACTERS = 10_000_000


class RecentQueries:
    def __init__(self) -> None:
        self._secret = secrets.token_bytes()
        self._lock = threading.Lock()
        self._queries: dict[str, str] = {}  # oldest first

    def add(self, sql: str) -> str:
        key = hmac.digest(self._secret, sql.encode(), "sha256").hex()[:24]
        with self._lock:
            queries = self._queries
            queries.pop(key, None)
            queries[key] = sql
            while len(queries) > MOST_QUERIES or sum(map(len, queries.values())) > MOST_CHARACTERS:
                del queries[next(iter(queries))]
        return key

    def get(self, key: str) -> str | None:
        with self._lock:
            return self._queries.get(key)
