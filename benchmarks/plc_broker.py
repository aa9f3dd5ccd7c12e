"""A real mosquitto on loopback, and a subscriber whose session outlives the broker's restarts."""

import getpass
import json
import shutil
import socket
import subprocess
import threading

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.plc_line import WAIT, wait_until

MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Broker:
    """Anyone may connect to `port`. `guarded_port` has the `guard` lines of mosquitto.conf."""

    def __init__(self, folder, guard=None):
        self.port, self.guarded_port = free_port(), free_port()
        self._process = None
        self._config = folder / "mosquitto.conf"
        guarded = "" if guard is None else f"listener {self.guarded_port} 127.0.0.1\n{guard}\n"
        self._config.write_text(
            f"per_listener_settings true\nuser {getpass.getuser()}\nlog_dest none\n"
            f"persistence true\npersistence_location {folder}/\nmax_queued_messages 0\n"
            f"{guarded}listener {self.port} 127.0.0.1\nallow_anonymous true\n"
        )

    def start(self):
        self._process = subprocess.Popen([MOSQUITTO, "-c", self._config])
        wait_until(self._listens)

    def stop(self):
        if self._process is not None:
            self._process.terminate()
            self._process.wait()

    def _listens(self):
        assert self._process.poll() is None, "mosquitto has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Subscriber:
    """Collects the messages under `boxwright/`."""

    def __init__(self, port, name="subscriber"):
        self.messages = []
        has_subscribed = threading.Event()
        self._client = Client(CallbackAPIVersion.VERSION2, name, clean_session=False)
        self._client.on_message = lambda _client, _data, message: self.messages.append(message)
        self._client.on_subscribe = lambda *_: has_subscribed.set()
        self._client.reconnect_delay_set(0.1, 0.1)
        self._client.connect("127.0.0.1", port)
        self._client.subscribe("boxwright/#", qos=1)
        self._client.loop_start()
        assert has_subscribed.wait(WAIT)

    def under(self, name):
        topic = f"boxwright/{name}"
        return [json.loads(each.payload) for each in list(self.messages) if each.topic == topic]

    def ids(self):
        return [record["id"] for record in self.under("results")]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()
        del self._client  # Only this closes its last sockets.
