"""Running the installed commands, and waiting for things."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def command(name, *arguments):
    return [str(Path(sys.executable).with_name(name)), *map(str, arguments)]


def run(name, *arguments, **options):
    done = subprocess.run(command(name, *arguments), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done


def refusal(name, *arguments, **options):
    """The one line that a failing command prints."""
    done = subprocess.run(command(name, *arguments), capture_output=True, text=True, timeout=120, **options)
    assert done.returncode != 0 and not done.stdout
    (line,) = done.stderr.splitlines()
    assert line.startswith("error: ") and ". " in line, "a cause, then a cure"
    return line


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


@contextmanager
def running(arguments, log, stop=signal.SIGTERM):
    with log.open("a") as file:
        process = subprocess.Popen(list(map(str, arguments)), stdout=file, stderr=file, stdin=subprocess.PIPE)
    try:
        yield process
    finally:
        process.send_signal(stop)
        try:
            process.wait(30)
        finally:
            process.kill()


def eventually(condition, seconds=40):
    """The first true value. The limit is only there to end a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"{name} is not installed")


def measured(arguments, **options):
    """What a command printed, and its peak memory in megabytes.

    A small Python process starts it, because on Linux a child's peak begins at its parent's size.
    """
    launcher = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    launcher += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    *lines, peak = run(Path(sys.executable).name, "-c", launcher, *arguments, **options).stdout.splitlines()
    return "\n".join(lines), int(peak) / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
