import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.commands import ROOT, program

FIRST_RELEASE = "5a5a68f"
# The release read word vectors with gensim, which has no build for Python 3.14.
GENSIM_MODELS = """
import numpy as np

class KeyedVectors:
    @classmethod
    def load_word2vec_format(cls, path, **_):
        rows, read = np.loadtxt(path, str, skiprows=1), cls()
        read.index_to_key, read.vectors = rows[:, 0].tolist(), rows[:, 1:].astype(np.float32)
        return read
"""


@pytest.fixture(scope="session")
def made_by_the_release(workshop):
    """Runs `make.py` on the first release's code, and gives the folder that it wrote."""
    code = workshop / "first-release"
    code.mkdir()
    archive = subprocess.run([program("git"), "archive", FIRST_RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this copy has no history")
    subprocess.run(["tar", "-x", "-C", code], input=archive.stdout, check=True)
    nms, headers = code / "runtime/asd_runtime/nms", sysconfig.get_path("include")
    sources = nms / "kernel.c", nms / "module.c"
    subprocess.run([program("cc"), "-shared", "-fPIC", f"-I{headers}", *sources, "-o", nms / "_native.so"], check=True)
    (code / "gensim").mkdir()
    (code / "gensim/models.py").write_text(GENSIM_MODELS)
    path = os.pathsep.join(str(code / folder) for folder in (".", "export", "runtime"))

    def make(kind):
        arguments = [sys.executable, Path(__file__).with_name("make.py"), kind, workshop / f"released-{kind}"]
        subprocess.run(arguments, env=os.environ | {"PYTHONPATH": path}, check=True)
        return workshop / f"released-{kind}"

    return make
