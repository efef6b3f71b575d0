"""Events, totals and online status, to an MQTT broker."""

import json
import socket
import ssl
import sys
from collections.abc import Sequence
from contextlib import suppress
from logging import getLogger
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from asd_runtime.cameras.camera import Camera
from asd_runtime.cameras.frames import Output, Result
from asd_runtime.common.errors import AsdError
from asd_runtime.common.redaction import without_secrets

log = getLogger(__name__)

QUEUED_EVENTS = 10_000
_PORTS = {"mqtt": 1883, "tcp": 1883, "mqtts": 8883, "ssl": 8883}


class Mqtt(Output):
    """paho's own thread does all the talking, so `write` only ever appends to its queue."""

    def __init__(self, url: str, cameras: Sequence[Camera]) -> None:
        url = url if "://" in url else f"mqtt://{url}"
        self._cameras, self._title = cameras, without_secrets(url)
        self._trouble: str | None = None  # what was last reported
        self.dropped = 0  # events
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port or _PORTS[parts.scheme]
            self._prefix = unquote(parts.path).strip("/") or f"asd-edge/{socket.gethostname()}"
            if not host or parts.scheme not in _PORTS or parts.fragment or set("+#@") & set(self._prefix):
                raise ValueError
        except (ValueError, KeyError):
            raise AsdError(
                f"Cannot use {self._title} as a broker's address",
                "Write mqtt[s]://[USER:PASSWORD@]HOST[:PORT][/PREFIX], with / # ? in the password percent-encoded.",
            ) from None
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        if parts.username:
            client.username_pw_set(unquote(parts.username), parts.password and unquote(parts.password))
        self._uses_tls = _PORTS[parts.scheme] == 8883
        if self._uses_tls:
            client.tls_set()
        client.max_queued_messages_set(QUEUED_EVENTS)
        client.reconnect_delay_set(1, 2)
        client.will_set(f"{self._prefix}/status", "offline", qos=1, retain=True)
        client.on_connect = self._connected
        client.on_connect_fail = self._failed_to_connect
        client.on_disconnect = self._disconnected
        client.connect_async(host, port, keepalive=15)
        client.loop_start()

    def write(self, result: Result) -> None:
        for event in result.events:
            # Percent-encoding keeps a name's / + and # from acting as a topic's syntax.
            topic = f"{self._prefix}/{event.event}/{quote(event.name, safe='')}"
            if self._client.publish(topic, json.dumps(event.record()), qos=1).rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE:
                if not self.dropped:
                    log.warning("%d events are waiting for the broker. New ones are dropped.", QUEUED_EVENTS)
                self.dropped += 1
        if any(event.event == "cross" for event in result.events):
            self._publish_totals()

    def close(self) -> None:
        with suppress(RuntimeError, ValueError):  # Not connected: the will, or nothing, was the last word.
            self._client.publish(f"{self._prefix}/status", "offline", qos=1, retain=True).wait_for_publish(3)
        self._client.disconnect()
        self._client.loop_stop()

    def _connected(self, client: Client, userdata: None, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._report(str(reason))
            return
        log.info("Publishing to %s, under %s/.", self._title, self._prefix)
        self._trouble = None
        client.publish(f"{self._prefix}/status", "online", retain=True)
        self._publish_totals()

    def _failed_to_connect(self, client: Client, userdata: None) -> None:
        error = sys.exc_info()[1]  # paho does not pass it on, but calls this while handling it.
        if isinstance(error, ssl.SSLCertVerificationError):
            self._report(
                f"its TLS certificate is not trusted ({error.verify_message}). SSL_CERT_FILE names your own CA"
            )
        elif isinstance(error, ssl.SSLError):
            self._report(f"TLS fails ({error.reason or error}). Check that this port uses TLS")
        else:
            reason = getattr(error, "strerror", None) or error or "it does not answer"
            self._report(f"the TLS connection fails ({reason})" if self._uses_tls else str(reason))

    def _disconnected(self, client: Client, userdata: None, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure and not self._trouble:
            hint = "a client certificate" if self._uses_tls else "TLS, as mqtts://"
            self._report(f"it closed the connection. If it goes on doing so, it may want {hint}")

    def _publish_totals(self) -> None:
        # State, not an event: it is sent afresh on connecting, so an old one must not wait in the queue.
        totals = [row for camera in self._cameras for row in camera.totals()]
        self._client.publish(f"{self._prefix}/totals", json.dumps(totals), retain=True)

    def _report(self, reason: str) -> None:
        if reason != self._trouble:
            log.warning("Cannot reach the broker %s: %s. Events wait while it is tried again.", self._title, reason)
        self._trouble = reason
