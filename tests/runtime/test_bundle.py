import json
import shutil

import onnx
import pytest

from asd_edge import AsdError, Detector
from asd_runtime.common.files import checksum
from tests.support.tiny import scene


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "copy")


def use(folder):
    with Detector(folder) as detector:
        detector.add_class("cat")
        return detector.detect(scene()[0], 0)


def edit_manifest(folder, **changes):
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["checksums"] |= changes.pop("checksums", {})
    (folder / "manifest.json").write_text(json.dumps(manifest | changes))


def test_a_copy_works(copy):
    assert len(use(copy))


@pytest.mark.parametrize("name", ["int8.weights", "int8-cpu.onnx", "text.weights", "tokenizer.json", "manifest.json"])
def test_damage_is_named(copy, name):
    content = bytearray((copy / name).read_bytes())
    content[0] ^= 1
    (copy / name).write_bytes(content)
    with pytest.raises(AsdError, match=f"damaged: {name}"):
        use(copy)


def test_a_newer_format_is_refused(copy):
    edit_manifest(copy, asd_edge_bundle=3)
    with pytest.raises(AsdError, match="newer format 3"):
        use(copy)


def test_a_link_out_of_the_folder_is_refused(copy, bundle):
    (copy / "text.weights").unlink()
    (copy / "text.weights").symlink_to(bundle / "text.weights")
    with pytest.raises(AsdError, match="is a link"):
        use(copy)


def test_a_graph_cannot_name_a_file_outside(copy, tmp_path):
    shutil.copy(copy / "text.weights", tmp_path / "outside")
    model = onnx.load(copy / "text.onnx", load_external_data=False)
    next(tensor for tensor in model.graph.initializer if tensor.external_data).external_data[0].value = "../outside"
    (copy / "text.onnx").write_bytes(model.SerializeToString())
    edit_manifest(copy, checksums={"text.onnx": checksum(copy / "text.onnx")})
    with pytest.raises(AsdError, match="refers to files other than"):
        use(copy)


def test_an_int8_graph_that_is_wrong_here_gives_way_to_fp32(copy, caplog):
    weights = copy / "int8.weights"
    weights.write_bytes(bytes(weights.stat().st_size))
    edit_manifest(copy, checksums={weights.name: checksum(weights)})
    with Detector(copy, backend="cpu") as detector:
        assert detector.backend.endswith("FP32")
    assert "Trying a safer graph" in caplog.text
