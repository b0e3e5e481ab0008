"""Publish each alert to an MQTT broker, with QoS 1."""

import queue
import uuid
from pathlib import Path
from urllib.parse import unquote

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from unite_sdk.errors import UsageError
from unite_sdk.runtime.alerts.receivers import TIMEOUT_SECONDS, Address, Unreachable, reason_for, tls_context

DEFAULT_TOPIC = "unite/events"
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE_SECONDS = 30


class Mqtt:
    """A failed connection is thrown away with all that it holds, so that only the backlog decides the order."""

    kind = "mqtt"

    def __init__(self, url: str, ca_file: Path | None) -> None:
        self.address = Address.of(url, "--mqtt", ("mqtt", "mqtts"))
        self._topic = unquote(self.address.url.path).strip("/") or DEFAULT_TOPIC
        if "#" in self._topic or "+" in self._topic:
            raise UsageError(
                "The path of `--mqtt` is the topic to publish on, so it cannot hold the wildcards # and +."
            )
        self._tls = tls_context(ca_file) if self.address.url.scheme == "mqtts" else None
        # Version 5 says when a topic is forbidden, where 3.1.1 acknowledges the message and discards it.
        self._version = MQTTProtocolVersion.MQTTv5
        self._client: Client | None = None
        self._answers: queue.SimpleQueue[ReasonCode | None] = queue.SimpleQueue()

    def send(self, body: str) -> None:
        try:
            client = self._client if self._client and self._client.is_connected() else self._connect()
            client.publish(self._topic, body, qos=1)
            self._await_answer()
        except OSError as error:
            self.close()
            raise Unreachable(reason_for(error)) from None
        except Unreachable:
            self.close()
            raise

    def close(self) -> None:
        if client := self._client:
            self._client = None
            client.disconnect()
            client.loop_stop()

    def _connect(self) -> Client:
        self.close()
        address = self.address
        answers = self._answers = queue.SimpleQueue()
        name = f"unite{uuid.uuid4().hex[:16]}"
        client = Client(CallbackAPIVersion.VERSION2, name, protocol=self._version, reconnect_on_failure=False)
        client.on_connect = lambda _client, _data, _flags, code, _properties: answers.put(code)
        client.on_publish = lambda _client, _data, _number, code, _properties: answers.put(code)
        client.on_disconnect = lambda *_: answers.put(None)
        client.connect_timeout = TIMEOUT_SECONDS
        if address.user:
            client.username_pw_set(address.user, address.password)
        if self._tls:
            client.tls_set_context(self._tls)
        client.connect(str(address.url.hostname), address.url.port or _PORTS[address.url.scheme], _KEEPALIVE_SECONDS)
        client.loop_start()
        self._client = client
        self._await_answer()
        return client

    def _await_answer(self) -> None:
        try:
            code = self._answers.get(timeout=TIMEOUT_SECONDS)
        except queue.Empty:
            raise TimeoutError from None
        if code is None:
            raise Unreachable("it closed the connection")
        if code == "Unsupported protocol version":
            self._version = MQTTProtocolVersion.MQTTv311
        if code.is_failure:
            raise Unreachable(f"it answered {str(code)!r}")
