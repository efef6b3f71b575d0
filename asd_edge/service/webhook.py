"""Alerts, posted to a URL as JSON."""

import base64
import json
from http import HTTPStatus
from http.client import HTTPException
from string import punctuation
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote_to_bytes, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from asd_edge.service.outbox import Alert, Outbox, RefusedError
from asd_runtime.cameras.frames import Output, Result
from asd_runtime.common.errors import AsdError

_TIMEOUT_SECONDS = 10
# These are about the alert itself. Trying it again would hold up all that follow.
_FINAL_STATUSES = HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, and lose the alert."""

    def redirect_request(self, *arguments: Any, **options: Any) -> None:
        return None


class Webhook(Output):
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url.strip())
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise AsdError("Cannot use the webhook's address", "Write http[s]://[USER:PASSWORD@]HOST[:PORT]/PATH.")
        credentials, _, host = parts.netloc.rpartition("@")
        self._url = quote(parts._replace(netloc=host).geturl(), safe=punctuation)
        self._headers = {"Content-Type": "application/json", "User-Agent": "asd-edge"}
        if credentials:
            self._headers["Authorization"] = f"Basic {base64.b64encode(unquote_to_bytes(credentials)).decode()}"
        self._opener = build_opener(_NoRedirects)
        # A webhook's path is often its secret, so only the host is ever shown.
        self._outbox = Outbox(self._url, f"the webhook at {host}", self._post)

    def write(self, result: Result) -> None:
        self._outbox.put_alerts_of(result)
        self.idle()

    def idle(self) -> None:
        self.problem = self._outbox.problem

    def close(self) -> None:
        self._outbox.close()

    def _post(self, alert: Alert) -> None:
        request = Request(self._url, json.dumps(alert).encode(), self._headers | {"Idempotency-Key": alert["id"]})
        try:
            self._opener.open(request, timeout=_TIMEOUT_SECONDS).close()
        except HTTPError as error:
            error.close()
            kind = RefusedError if error.code in _FINAL_STATUSES else OSError
            raise kind(f"it answers with status {error.code}") from error
        except HTTPException as error:
            raise OSError("its answer is not HTTP") from error
