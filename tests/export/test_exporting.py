import json
import shutil
from contextlib import closing

import ml_dtypes
import numpy as np
import onnx
import pytest
from huggingface_hub import constants
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

from asd_edge import AsdError, Detector
from asd_export import exporting
from asd_export.exporting import ExportSettings, export
from asd_export.graph import writing_graphs
from asd_export.hub import limit_timeouts
from asd_export.owl import int8
from asd_export.tail import add_tail, dimensions
from asd_runtime.bundle.contract import CLASS_INPUTS, ClassInputs, Regions, score_regions
from asd_runtime.bundle.folder import Bundle
from asd_runtime.inference.backends.cpu import CpuBackend
from asd_runtime.inference.backends.parity import Reference
from asd_runtime.inference.sessions import cpu_session
from tests.support.commands import refusal, run


def test_the_contract(bundle):
    for name in Bundle(bundle).manifest.graphs:
        onnx.checker.check_model(bundle / f"{name}.onnx")
        session = cpu_session(bundle / f"{name}.onnx", tuned=False)
        assert {t.name: t.shape for t in session.get_inputs()} == {
            "image": [1, 128, 128, 3],
            "class_weights": [33, "classes"],
            "class_bias": ["classes"],
            "class_thresholds": ["classes"],
        }
        assert [t.name for t in session.get_outputs()] == ["boxes", "scores", "labels", "features", "region_boxes"]


@pytest.mark.parametrize("regions", [50, 1500])
def test_the_tail_equals_its_host_twin(tmp_path, regions):
    size, generator = dimensions(regions, 6), np.random.default_rng(0)
    with writing_graphs(tmp_path, "tail") as (graph,):
        add_tail(
            graph, graph.input("f", np.float32, [1, regions, 6]), graph.input("b", np.float32, [1, regions, 4]), size
        )
    given = Regions(*(generator.normal(size=(regions, width)).astype(np.float32) for width in (6, 4)))
    classes = ClassInputs(generator.normal(size=(6, 3)), generator.normal(size=3), np.array([0.3, 0.9, 0.6])).padded()
    inputs = {"f": given.features[None], "b": given.boxes[None], **dict(zip(CLASS_INPUTS, classes, strict=True))}
    boxes, scores, labels = (
        output[0] for output in cpu_session(tmp_path / "tail.onnx", tuned=True).run(None, inputs)[:3]
    )
    expected = score_regions(given, classes, size.candidates)
    assert np.allclose(np.sort(scores)[::-1], expected.scores, atol=1e-5)

    def passing(*found):
        return {
            (*box, label) for box, score, label in zip(*(array.tolist() for array in found), strict=True) if score > 0
        }

    assert passing(boxes, scores, labels) == passing(*expected)


@given(st.integers(0, 1000), st.integers(1, 9))
def test_no_pair_of_int8_weights_can_saturate(seed, rows):
    weight = np.random.default_rng(seed).standard_cauchy((rows, 5)).astype(np.float32)
    rounded = np.rint(weight / int8.unsaturating_steps(weight))
    padded = np.vstack([rounded, np.zeros((rows % 2, 5))]).reshape(-1, 2, 5)
    assert np.abs(rounded).max() <= 127
    assert 255 * max(padded.clip(min=0).sum(axis=1).max(), -padded.clip(max=0).sum(axis=1).min()) <= 32767


def test_smoothing_alone_changes_nothing(checkpoint, photos, tmp_path, monkeypatch):
    for method in ("linear", "pixels", "embed"):
        monkeypatch.setattr(int8.CpuInt8Layers, method, getattr(int8.Layers, method))
    bundle = export(str(checkpoint), tmp_path / "bundle", ExportSettings(calibration=photos))
    reference = Reference.load(bundle)
    with closing(CpuBackend(bundle, "int8-cpu")) as backend:
        assert reference.drift(backend) is None
        logits = backend.run_with_regions()[1].features[reference.regions, : len(reference.weights)] @ reference.weights
    assert np.abs(logits - reference.logits).max() < 1e-3


def test_drift_fails_the_export_and_keeps_the_old_bundle(checkpoint, bundle, photos, tmp_path, monkeypatch):
    output = shutil.copytree(bundle, tmp_path / "out" / "bundle")
    monkeypatch.setattr(int8, "unsaturating_steps", lambda weight: np.abs(weight).max(axis=0) * 3)
    with pytest.raises(AsdError, match="int8-cpu graph failed its check"):
        export(str(checkpoint), output, ExportSettings(calibration=photos))
    assert list(output.parent.iterdir()) == [output] and Bundle(output).manifest == Bundle(bundle).manifest


def test_an_interrupted_export_leaves_nothing(checkpoint, tmp_path, monkeypatch):
    def interrupt(bundle, *_):
        assert not (bundle.folder / "manifest.json").exists()
        raise KeyboardInterrupt

    monkeypatch.setattr(exporting, "make_bank", interrupt)
    with pytest.raises(KeyboardInterrupt):
        export(str(checkpoint), tmp_path / "out" / "bundle", ExportSettings())
    assert not list((tmp_path / "out").iterdir())


def test_only_a_bare_bundle_is_replaced(checkpoint, bundle, tmp_path):
    output = shutil.copytree(bundle, tmp_path / "bundle")
    assert "--calibration" in run("asd-export", "--checkpoint", checkpoint, "--output", output).stderr
    with Detector(output, backend="cpu") as detector:
        assert detector.backend.endswith("FP32")
    (output / "classes.db").touch()
    assert "also holds classes.db" in refusal("asd-export", "--checkpoint", checkpoint, "--output", output)
    assert "is not a bundle" in refusal("asd-export", "--checkpoint", checkpoint, "--output", checkpoint)


def test_identity_covers_size_but_not_precision(checkpoint, bundle, tmp_path):
    same = export(str(checkpoint), tmp_path / "same", ExportSettings(precision="fp32"))
    smaller = export(str(checkpoint), tmp_path / "smaller", ExportSettings(size=(64, 64)))
    assert Bundle(bundle).manifest.model_id == same.manifest.model_id != smaller.manifest.model_id


def test_sharded_bfloat16_weights_with_one_tokenizer_file(checkpoint, bundle, tmp_path):
    folder = tmp_path / "checkpoint"
    folder.mkdir()
    shutil.copy(checkpoint / "config.json", folder)
    shutil.copy(bundle / "tokenizer.json", folder)
    tensors = [
        (name, value.astype(ml_dtypes.bfloat16)) for name, value in load_file(checkpoint / "model.safetensors").items()
    ]
    for shard in range(2):
        save_file(dict(tensors[shard::2]), folder / f"model-0000{shard + 1}-of-00002.safetensors")
    theirs, ours = (
        Reference.load(Bundle(bundle)),
        Reference.load(export(str(folder), tmp_path / "out", ExportSettings())),
    )
    assert np.abs(theirs.weights - ours.weights).max() < 0.02


@pytest.mark.parametrize(
    ("change", "arguments", "cause"),
    [
        (
            lambda f: (f / "config.json").write_text(json.dumps({"model_type": "detr"})),
            [],
            "'detr' model, which is not supported",
        ),
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), [], "no model.safetensors"),
        (lambda f: (f / "model.safetensors").write_bytes(b"short"), [], "are damaged"),
        (shutil.rmtree, [], "There is no checkpoint"),
        (id, ["--size", "100x100"], "multiples of 16"),
        (id, ["--precision", "int8"], "--calibration"),
    ],
)
def test_what_cannot_be_exported(checkpoint, tmp_path, change, arguments, cause):
    change(folder := shutil.copytree(checkpoint, tmp_path / "checkpoint"))
    assert cause in refusal("asd-export", "--checkpoint", folder, "--output", "out", *arguments)
    assert not (tmp_path / "out").exists()


def test_a_timeout_that_means_never_is_one_that_can_be_waited_for(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**10)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 30)
    limit_timeouts()
    assert (constants.HF_HUB_ETAG_TIMEOUT, constants.HF_HUB_DOWNLOAD_TIMEOUT) == (86_400, 30)
