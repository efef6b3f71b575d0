"""JetPack 6's own Python and ONNX Runtime under qemu, on a board that has turned two of its six cores off."""

import os
import re
import subprocess

import pytest

from tests.support.commands import ROOT, program

ARM = ROOT / ".venv-arm"  # `scripts/arm-python` makes it.
CORE = "processor\t: {}\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd42\n\n"
RUN = """
import numpy
from onnxruntime.datasets import get_example
session = onnxruntime.InferenceSession(get_example("sigmoid.onnx"))
print(session.run(None, {"x": numpy.zeros((3, 4, 5), "f")})[0].mean())
"""


@pytest.mark.install
@pytest.mark.skipif(not (ARM / "packages").exists(), reason="there is no ARM Python")
def test_onnx_runtime_runs_with_cores_turned_off(tmp_path):
    cpu = "sys/devices/system/cpu"
    files = {f"{cpu}/possible": "0-5", f"{cpu}/present": "0-5", f"{cpu}/online": "0-3", f"{cpu}/kernel_max": "255"}
    files["proc/cpuinfo"] = "".join(map(CORE.format, range(4)))
    for core in range(4):
        files |= {
            f"{cpu}/cpu{core}/topology/core_siblings_list": "0-3",
            f"{cpu}/cpu{core}/cpufreq/cpuinfo_max_freq": "1510400",
        }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    for name in ("lib", "lib64"):
        (tmp_path / name).symlink_to(ARM / "aarch64-conda-linux-gnu/sysroot/lib64")

    def on_the_board(code):
        paths = {"PYTHONPATH": f"{ARM}/packages:{ROOT}/runtime", "LD_LIBRARY_PATH": f"{ARM}/lib"}
        arguments = [program("qemu-aarch64"), "-L", tmp_path, ARM / "bin/python3.10", "-c", code]
        return subprocess.run(arguments, env=os.environ | paths, capture_output=True, text=True)

    assert "Assertion '__n < this->size()' failed" in on_the_board("import onnxruntime").stderr
    done = on_the_board(f"from asd_runtime.common.onnx_runtime import onnxruntime{RUN}")
    assert done.stdout == "0.5\n", done.stderr


def test_nothing_imports_it_directly():
    sources = [path for folder in ("asd_edge", "export", "runtime") for path in (ROOT / folder).rglob("*.py")]
    direct = [
        path.name for path in sources if re.search(r"^\s*(import|from) onnxruntime", path.read_text(), re.MULTILINE)
    ]
    assert direct == ["onnx_runtime.py"]
