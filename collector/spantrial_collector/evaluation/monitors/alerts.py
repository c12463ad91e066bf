"""The webhook's alerts, which are kept in the store until they are delivered."""

import secrets
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import orjson

from spantrial_collector.client.proxies import pool_for
from spantrial_collector.evaluation.monitors.drift import compare_pair
from spantrial_collector.evaluation.monitors.events import REGRESSION, SAFE_TO_RAMP, alert_body, is_newly_safe
from spantrial_collector.evaluation.monitors.lookup import find
from spantrial_collector.evaluation.monitors.models import Stored
from spantrial_collector.evaluation.monitors.versions import Versions
from spantrial_collector.store.rows import to_json
from spantrial_collector.store.service import Service, read_operation
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import InvalidInput

TIMEOUT_SECONDS = 5.0
LONGEST_RETRY_SECONDS = 900
MOST_ATTEMPTS = 100  # about a day


def check_webhook(url: object) -> str:
    with suppress(ValueError):
        if isinstance(url, str) and url.isprintable():
            parts = urlsplit(url := url.strip())
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return url
    raise InvalidInput("webhook must be a URL that starts with http:// or https://.")


@read_operation
def send_alerts(service: Service, monitor: str) -> None:
    """What a collector does by itself."""
    if not service.resident and (found := find(service.database, monitor, by_agent=True)).webhook:
        raise_alerts(service, found)
        deliver_alerts(service, found)


def raise_alerts(service: Service, monitor: Stored) -> None:
    """For each version that is worse than its baseline or safe to ramp up, unless somebody has been told."""
    told = service.database.rows(
        f"select run, event, body from monitor_alerts where monitor = {monitor.monitor}"
    )
    for old, new in Versions(service.database, monitor).pairs_to_alert_on():
        earlier = [alert for alert in told if alert["run"] == new.run]
        if any(alert["event"] == REGRESSION for alert in earlier):
            continue
        result = compare_pair(service, monitor, (old, new), Options())
        if result.drift == "worse":
            event = REGRESSION
        elif not new.stopped and is_newly_safe(result, [orjson.loads(alert["body"]) for alert in earlier]):
            event = SAFE_TO_RAMP
        else:
            continue
        body = alert_body(f"alert_{secrets.token_hex(8)}", event, monitor, result)
        with service.database.transaction() as cursor:
            # A receiver that was down must not be told to ramp up what has since been found worse.
            cursor.execute(
                "update monitor_alerts set next_attempt = null, error = null where run = ?", [new.run]
            )
            cursor.execute(
                "insert into monitor_alerts (monitor, run, alert_id, event, body, next_attempt) "
                "select monitor, run, ?, ?, ?, now() from monitor_buckets where run = ?",
                [body["id"], event, to_json(body), new.run],
            )


def deliver_alerts(service: Service, monitor: Stored) -> None:
    for alert in service.database.rows(
        f"from monitor_alerts where monitor = {monitor.monitor} and next_attempt <= now()"
    ):
        error, attempts = _post(str(monitor.webhook), alert), alert["attempts"] + 1
        wait = min(2 ** (attempts - 1), LONGEST_RETRY_SECONDS) if error and attempts < MOST_ATTEMPTS else None
        with service.database.transaction() as cursor:
            cursor.execute(
                "update monitor_alerts set attempts = ?, error = ?, next_attempt = now() + to_seconds(?) "
                "where alert_id = ?",
                [attempts, error, wait, alert["alert_id"]],
            )


def _post(url: str, alert: dict[str, Any]) -> str | None:
    """What went wrong, without the URL or the answer: either may hold a secret."""
    import urllib3

    try:
        with pool_for(url, retries=False, timeout=urllib3.Timeout(total=TIMEOUT_SECONDS)) as pool:
            headers = {"content-type": "application/json", "idempotency-key": alert["alert_id"]}
            answer = pool.request(
                "POST", url, body=alert["body"].encode(), headers=headers, preload_content=False
            )
            answer.close()
    except urllib3.exceptions.HTTPError as error:
        return type(error).__name__
    return None if 200 <= answer.status < 300 else f"status {answer.status}"
