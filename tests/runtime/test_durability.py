import resource
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from asd_edge import Detector
from tests.support.commands import ROOT
from tests.support.parts import pipeline_of

# Writers are forked from one small process, so that 200 of them cost no start-up each.
WRITERS = """
import itertools, os, random, signal, sys, time
from pathlib import Path
from types import SimpleNamespace
import numpy as np
from asd_edge import AsdError, Example
from asd_runtime.bundle.columns import Column
from asd_runtime.classes.editing import Addition
from asd_runtime.classes.storage.database import Database
from asd_runtime.classes.editing import Editor
from asd_runtime.classes.teaching.lesson import Learnt
from asd_runtime.classes.teaching.teacher import Outcome

library, model, rounds = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
made = Outcome(Learnt("few-shot", Column(np.ones(33, np.float32), 0.0)))
maker = SimpleNamespace(model=model, built_in={}, make=lambda *_: [made])
maker.stored = lambda record: record.current.get(model)
manifest = SimpleNamespace(dimensions=SimpleNamespace(max_classes=1 << 20), threshold=0.1)

def write(prefix, ready=None):
    editor = Editor(Database(library), maker, manifest)
    for number in itertools.count():
        image = np.random.default_rng().integers(0, 255, (48, 48, 3), dtype=np.uint8)
        editor.add([Addition(f"{prefix}-{number}", [Example(image, [2, 2, 30, 30])])], None, None)
        os.write(1, f"{prefix}-{number}\\n".encode())
        if ready and not number:
            os.write(ready, b"x")

if not rounds:
    try:
        write("full")
    except AsdError as error:
        sys.exit(str(error))
chance, (started, ready) = random.Random(0), os.pipe()
for round in range(rounds):
    children = [os.fork() or write(f"{round}{side}", ready) for side in "ab"]
    if not round % 10:  # However busy the machine is, some writes are then confirmed.
        os.read(started, 1000)
    for child in children:
        time.sleep(chance.uniform(0.005, 0.03))
        os.kill(child, signal.SIGKILL)
    for child in children:
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
"""


def write(detector, library, rounds, **options):
    arguments = [sys.executable, "-c", WRITERS, library, pipeline_of(detector).manifest.model_id, str(rounds)]
    return subprocess.run(arguments, capture_output=True, text=True, cwd=ROOT, **options)


def assert_whole(bundle, library, confirmed):
    with Detector(bundle, library), closing(sqlite3.connect(library)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        rows = connection.execute(
            "SELECT name, count(weights), count(jpeg) FROM classes LEFT JOIN columns ON columns.class = classes.id "
            "LEFT JOIN examples ON examples.class = classes.id LEFT JOIN pictures ON picture = digest GROUP BY name"
        ).fetchall()
    assert confirmed and set(confirmed) <= {name for name, *_ in rows}
    assert {tuple(counts) for _, *counts in rows} == {(1, 1)}


def test_two_writers_killed_200_times_lose_nothing_confirmed(detector, bundle, library):
    done = write(detector, library, 100)
    assert done.returncode == 0, done.stderr
    assert_whole(bundle, library, done.stdout.split())


@pytest.mark.parametrize("limit_bytes", [100_000, 163_000])
def test_a_file_that_cannot_grow_loses_nothing(detector, bundle, library, limit_bytes):
    done = write(detector, library, 0, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes,) * 2))
    assert "free disk space" in done.stderr and "Traceback" not in done.stderr
    assert_whole(bundle, library, done.stdout.split())
