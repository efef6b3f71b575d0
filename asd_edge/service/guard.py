"""Who may use the server: its own page, and programs that the user runs."""

import hmac
import ipaddress
from pathlib import Path

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

PAGE_FOLDER = Path(__file__).parent / "page"
_PAGE_PATHS = {"/", *(f"/{file.relative_to(PAGE_FOLDER).as_posix()}" for file in PAGE_FOLDER.rglob("*.*"))}

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


class Guard:
    """The token travels in a header, never a cookie, so a browser does not send it on another site's behalf."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(scope["path"], Headers(scope=scope))
        app = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        host = headers.get("host", "")
        # A site can point its own name at 127.0.0.1, and the browser then takes this server for that site.
        if not self._token and not is_loopback(host if host.endswith("]") else host.rpartition(":")[0] or host):
            return 403, "Without a token, this server answers only to localhost. Give --token to use another name."
        if path in _PAGE_PATHS:  # They hold nothing private.
            return None
        if self._token:
            given = headers.get("authorization", "").encode("latin-1")
            matches = hmac.compare_digest(given, f"Bearer {self._token}".encode())
            return None if matches else (401, "The token is missing or wrong.")
        own_origin = headers.get("origin", f"://{host}").partition("://")[2] == host
        if not own_origin or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return 403, "Requests from other sites are refused."
        return None
