"""Post each alert to a URL, as JSON."""

from pathlib import Path

import urllib3

from unite_sdk import __version__
from unite_sdk.runtime.alerts.receivers import TIMEOUT_SECONDS, Address, Refused, Unreachable, reason_for, tls_context

_FAULTS_OF_THE_ALERT = {400, 409, 413, 415, 422}  # any other status may pass, or be cured by a new password
_LONGEST_ANSWER = 1 << 16


class Webhook:
    kind = "webhook"

    def __init__(self, url: str, ca_file: Path | None) -> None:
        self.address = address = Address.of(url, "--webhook", ("http", "https"))
        credentials = f"{address.user or ''}:{address.password or ''}" if address.user or address.password else None
        headers = urllib3.make_headers(
            user_agent=f"unite-sdk/{__version__}", basic_auth=credentials and credentials.encode().decode("latin-1")
        )
        self._pool = urllib3.PoolManager(
            headers=headers | {"content-type": "application/json"},
            timeout=TIMEOUT_SECONDS,
            retries=False,
            ssl_context=tls_context(ca_file) if address.url.scheme == "https" else None,
        )

    def send(self, body: str) -> None:
        url = self.address.url.geturl()
        try:
            answer = self._pool.request("POST", url, body=body, redirect=False, preload_content=False)
        except urllib3.exceptions.HTTPError as error:
            raise Unreachable(reason_for(error)) from None
        if answer.length_remaining is not None and answer.length_remaining <= _LONGEST_ANSWER:
            answer.drain_conn()  # so that the connection can be used again
        else:
            answer.close()
        answer.release_conn()
        if not 200 <= answer.status < 300:
            raise (Refused if answer.status in _FAULTS_OF_THE_ALERT else Unreachable)(f"it answered {answer.status}")

    def close(self) -> None:
        self._pool.clear()
