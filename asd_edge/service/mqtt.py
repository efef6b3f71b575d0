"""Events, alerts, totals and online status, to an MQTT broker."""

import base64
import json
import socket
import ssl
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from logging import getLogger
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from asd_edge.service.home_assistant import BIRTH_TOPIC, Device
from asd_edge.service.outbox import Alert, Outbox
from asd_runtime.cameras.camera import Camera
from asd_runtime.cameras.frames import Output, Result
from asd_runtime.common.errors import AsdError
from asd_runtime.common.redaction import without_secrets

log = getLogger(__name__)

QUEUED_EVENTS = 10_000
_STATE_SECONDS = 0.5
_ANSWER_SECONDS = 3.0
_PORTS = {"mqtt": 1883, "tcp": 1883, "mqtts": 8883, "ssl": 8883}


class Mqtt(Output):
    """paho's own thread does all the talking, so `write` only ever appends to its queue."""

    def __init__(self, url: str, cameras: Sequence[Camera], *, discovery: bool = True) -> None:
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
        self._devices = {each.name: Device(self._prefix, each) for each in cameras if not each.source.still}
        self._has_discovery = discovery
        self._retained: dict[str, str] = {}  # what the broker has of the state, by topic
        self._retained_at, self._retaining = 0.0, threading.Lock()
        self._has_answered = threading.Event()  # The first attempt to connect is over.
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
        client.on_message = self._received
        self._outbox = Outbox(f"{host}:{port}/{self._prefix}", f"the broker {self._title}", self._send_alert)
        client.connect_async(host, port, keepalive=15)
        client.loop_start()

    def write(self, result: Result) -> None:
        self._outbox.put_alerts_of(result)
        for event in (event for event in result.events if event.event != "alert"):
            topic = self._topic_of(event.event, event.name)
            if self._client.publish(topic, json.dumps(event.record()), qos=1).rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE:
                if not self.dropped:
                    log.warning("%d events are waiting for the broker. New ones are dropped.", QUEUED_EVENTS)
                self.dropped += 1
        if any(event.event == "cross" for event in result.events):
            self._publish_state()
        self.idle()

    def idle(self) -> None:
        if time.monotonic() - self._retained_at > _STATE_SECONDS:
            self._publish_state()

    def close(self) -> None:
        self._has_answered.wait(_ANSWER_SECONDS)  # A short run may end sooner.
        self._outbox.close()
        self._publish_state()
        # Messages go in order, so once this one has arrived, so have the events.
        with suppress(RuntimeError, ValueError):  # Not connected: the will, or nothing, was the last word.
            self._client.publish(f"{self._prefix}/status", "offline", qos=1, retain=True).wait_for_publish(
                _ANSWER_SECONDS
            )
        self._client.disconnect()
        self._client.loop_stop()

    def _connected(self, client: Client, userdata: None, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._report(str(reason))
            return
        log.info("Publishing to %s, under %s/.", self._title, self._prefix)
        self._trouble = None
        client.publish(f"{self._prefix}/status", "online", retain=True)
        if self._has_discovery:
            topics = [BIRTH_TOPIC, *(device.discovery_filter for device in self._devices.values())]
            client.subscribe([(topic, 0) for topic in topics])
        self._publish_state(afresh=True)
        self._outbox.wake()
        self._has_answered.set()

    def _received(self, client: Client, userdata: None, message: MQTTMessage) -> None:
        if message.topic == BIRTH_TOPIC:
            self._publish_state(afresh=message.payload == b"online")
        elif message.retain and message.payload and message.topic not in self._retained:
            client.publish(message.topic, retain=True)  # An earlier run's counter, which is gone.

    def _send_alert(self, alert: Alert) -> None:
        """The snapshot goes first, so that it is there when the alert is acted on."""
        self._has_answered.wait(_ANSWER_SECONDS)
        if not self._client.is_connected():
            raise ConnectionError("it is not connected")
        if device := self._devices.get(alert["source"]):
            self._client.publish(device.snapshot_topic, base64.b64decode(alert["image"]), qos=1, retain=True)
        sent = self._client.publish(self._topic_of("alert", alert["name"]), json.dumps(alert), qos=1)
        with suppress(RuntimeError, ValueError):
            sent.wait_for_publish(10 * _ANSWER_SECONDS)
            if sent.is_published():
                return
        raise ConnectionError("it does not acknowledge them")

    def _topic_of(self, event: str, name: str) -> str:
        # Percent-encoding keeps a name's / + and # from acting as a topic's syntax.
        return f"{self._prefix}/{event}/{quote(name, safe='')}"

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

    def _publish_state(self, *, afresh: bool = False) -> None:
        """Send what has changed. State is sent again on connecting, so none of it waits in the queue."""
        with self._retaining:
            totals = [row for camera in self._cameras for row in camera.counting.totals()]
            state = {f"{self._prefix}/totals": json.dumps(totals)}
            for device in self._devices.values():
                state |= (device.discovery() if self._has_discovery else {}) | device.states()
            # An empty message deletes a retained one.
            for topic, payload in (dict.fromkeys(self._retained, "") | state).items():
                if afresh or payload != self._retained.get(topic):
                    self._client.publish(topic, payload, retain=True)
            self._retained, self._retained_at = state, time.monotonic()

    def _report(self, reason: str) -> None:
        if reason != self._trouble:
            log.warning("Cannot reach the broker %s: %s. Events wait while it is tried again.", self._title, reason)
        self._trouble = reason
        self._has_answered.set()
