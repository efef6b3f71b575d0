"""Real cameras and brokers on loopback: mediamtx fed by ffmpeg, an MJPEG camera, and mosquitto."""

import json
import signal
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from paho.mqtt import client as mqtt

from asd_runtime.pictures.reading import encode
from tests.support.commands import command, eventually, free_port, is_listening, program, running

PASSWORD = "hunter2secret"
# Making one reads every certificate, which takes longer than most requests.
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def rtsp_server(folder, port, source=("-re", "-f", "lavfi", "-i", "testsrc=size=320x240:rate=30"), key_seconds=0.5):
    """Serves /yard at 30 frames a second, to `viewer` with the password. It is killed at the end, not stopped."""
    settings = {
        "logLevel": "warn",
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "paths": {"yard": {}},
    }
    settings |= dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)
    settings["authInternalUsers"] = [
        {"user": "any", "permissions": [{"action": "publish"}]},
        {"user": "viewer", "pass": PASSWORD, "permissions": [{"action": "read"}]},
    ]
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    encoding = "-r 30 -c:v libx264 -preset ultrafast -tune zerolatency -pix_fmt yuv420p"
    encoding += f" -g {30 * key_seconds:.0f} -f rtsp -rtsp_transport tcp"
    publisher = [program("ffmpeg"), "-v", "error", *source, *encoding.split(), f"rtsp://127.0.0.1:{port}/yard"]
    with running([program("mediamtx"), folder / "mediamtx.yml"], folder / "mediamtx.log", signal.SIGKILL):
        eventually(lambda: is_listening(port))
        with running(publisher, folder / "ffmpeg.log", signal.SIGKILL) as process:
            yield f"rtsp://viewer:{PASSWORD}@127.0.0.1:{port}/yard", process


@contextmanager
def broker(folder, port, *, verbose=False):
    (folder / "mosquitto.conf").write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\n" + "log_type all\n" * verbose
    )
    with running([program("mosquitto"), "-c", folder / "mosquitto.conf"], folder / "mosquitto.log", signal.SIGKILL):
        eventually(lambda: is_listening(port))
        yield


@contextmanager
def subscribed(port):
    """Yields a growing list of every (topic, text) that the broker passes on."""
    heard, ready = [], threading.Event()
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: heard.append(
        (message.topic, message.payload.decode(errors="surrogateescape"))
    )
    client.on_subscribe = lambda *_: ready.set()
    client.on_connect = lambda *_: client.subscribe("#", qos=1)
    client.connect("127.0.0.1", port)
    client.loop_start()
    try:
        eventually(ready.is_set)
        yield heard
    finally:
        client.disconnect()
        client.loop_stop()


@contextmanager
def mjpeg_camera(image):
    """Yields the server. Its `image` can be changed, and None makes it go silent."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(ConnectionError):
                while (shown := server.image) is not None:
                    jpeg = encode(shown)
                    head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                    self.wfile.write(head.encode() + jpeg + b"\r\n")
                    time.sleep(0.04)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.image, server.url = image, f"http://127.0.0.1:{server.server_port}/video"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.image = None
            server.shutdown()


class Client:
    def __init__(self, port, process):
        self.port, self.process, self.url = port, process, f"http://127.0.0.1:{port}"

    def request(self, method, path, body=None, headers=()):
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        request = urllib.request.Request(self.url + path, data, dict(headers), method=method)
        try:
            response = _OPENER.open(request, timeout=120)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            content = response.read()
        return response.status, json.loads(content) if "json" in response.headers.get("Content-Type", "") else content

    def __call__(self, method, path, body=None, headers=()):
        status, content = self.request(method, path, body, headers)
        assert status == 200, content
        return content


@contextmanager
def service(folder, *arguments, port=None):
    port, log = port or free_port(), folder / "service.log"
    log.write_text("")
    with running(command("asd-edge", "--serve", port, *arguments), log) as process:
        eventually(lambda: process.poll() is not None or f":{port}/" in log.read_text(), 120)
        assert process.poll() is None, log.read_text()
        yield Client(port, process)
    assert process.returncode == 0 and "Traceback" not in log.read_text(), log.read_text()
