"""The address that the page is served at, and its token."""

import errno
import getpass
import os
import re
import secrets
import socket
import threading
import webbrowser
from dataclasses import dataclass
from logging import getLogger
from urllib.parse import quote

from asd_edge.service.guard import is_loopback
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import replacing
from asd_runtime.common.home import data_folder

log = getLogger(__name__)

DEFAULT_PORT = 8765


@dataclass(frozen=True)
class Listener:
    """A bound socket, so that a port in use is reported before any model loads."""

    socket: socket.socket
    token: str | None

    @classmethod
    def open(cls, address: str | None, token: str | None) -> "Listener":
        """`address` is `[HOST:]PORT`. None takes the default port on loopback, or any free one."""
        match = re.fullmatch(r"(?:\[?(.*?)\]?:)?(\d{1,5})", (address or str(DEFAULT_PORT)).strip())
        if not match or int(match[2]) > 65535:
            raise AsdError(f"Cannot serve at {address!r}", f"Give PORT or HOST:PORT, as in 0.0.0.0:{DEFAULT_PORT}.")
        if token is not None and not re.fullmatch(r"[!-~]+", token):
            raise AsdError(
                "The token cannot be sent in a header", "Use ASCII letters, digits and signs, with no space."
            )
        host, port = match[1] or "127.0.0.1", int(match[2])
        try:
            bound = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            if address is None and error.errno == errno.EADDRINUSE:
                return cls.open("0", token)
            raise AsdError(f"Cannot listen on {host}:{port}: {error.strerror}", "Give --serve another port.") from error
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Accepted connections inherit it.
        return cls(bound, token or (None if is_loopback(bound.getsockname()[0]) else _kept_token()))

    def announce(self, *, open_browser: bool) -> None:
        host, port = self.socket.getsockname()[:2]
        shown = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        # After #, the token is never sent in a request line, so it reaches no proxy's log.
        url = f"http://{shown}:{port}/" + (f"#token={quote(self.token, safe='')}" if self.token else "")
        log.info("Live page: %s", url)
        if is_loopback(host):
            tunnel = f"ssh -L {port}:{shown}:{port} {getpass.getuser()}@{socket.gethostname()}"
            log.info("From another machine: run `%s` there, or start with --serve 0.0.0.0:%d.", tunnel, port)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


def _kept_token() -> str:
    """Made once and kept, so that a bookmark still works after the service restarts."""
    path = data_folder() / "token"
    if not path.is_file() or not path.read_text().strip():
        with replacing(path) as draft, open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(secrets.token_urlsafe(24))
    return path.read_text().strip()
