import os

import numpy as np
import pytest
import torch
import transformers
from torchvision.ops import batched_nms, clip_boxes_to_image

from asd_edge import AsdError, Detector, Example
from asd_edge.datasets import read_dataset
from asd_edge.evaluation.evaluating import EvaluationSettings, evaluate
from asd_edge.training.vectors import open_table
from asd_export.exporting import ExportSettings, export
from asd_export.retinanet.network import load_network
from asd_export.retinanet.run import CHECKPOINT, NMS_IOU
from asd_runtime.inference import pipeline
from tests.support.commands import json_lines, run
from tests.support.gpu_graphs import assert_builds, assert_importable
from tests.support.labelled import squares, write_voc
from tests.support.parts import class_inputs, library_of, pipeline_of
from tests.support.tiny import RED, scene


def test_detections_equal_pytorchs_also_for_a_class_added_later(tuned, retinanet, monkeypatch):
    # This compares the network and NMS. Leaving one box for each object is a later step, with tests of its own.
    monkeypatch.setattr(pipeline, "demoted", lambda found, *_: found)
    image = np.ascontiguousarray(scene((RED, 2, 2), scale=1)[0][:96])
    network = load_network(tuned / CHECKPOINT)[0]
    network.W = torch.cat([network.W, torch.from_numpy(open_table(tuned).vector("fox"))[None]])
    with torch.no_grad(), Detector(retinanet, backend="cpu") as detector:
        detector.add_class("Fox")
        assert detector.classes == ["cat", "dog", "Bird", "cow", "Fox"]
        features, boxes = network(torch.from_numpy(image)[None])
        logits, boxes = network.logits(features[0]), clip_boxes_to_image(boxes[0], (96, 128))
        regions, classes = pipeline_of(detector).regions(image), class_inputs(detector)
        assert np.abs(regions.features @ classes.weights + classes.bias - logits.numpy()).max() < 1e-3
        scores, labels = logits.sigmoid().max(1)
        kept, found = batched_nms(boxes, scores, labels, NMS_IOU)[:10], detector.detect(image, 0)[:10]
        assert found.class_id.tolist() == labels[kept].tolist()
        assert np.allclose(found.xyxy, boxes[kept], atol=0.01) and np.allclose(
            found.confidence, scores[kept], atol=1e-4
        )


def test_a_name_between_two_seen_classes_wins_where_they_tie(base_run):
    network = load_network(base_run / CHECKPOINT)[0]
    network.W = torch.cat([network.W, 0.4 * network.W.sum(0, keepdim=True)])
    with torch.no_grad():
        # Features that raise the two seen classes by these logits: a cat, a dog, and something like both.
        features = torch.tensor([[5.0, 1.0], [1.0, 5.0], [3.5, 3.5]]) @ torch.linalg.pinv(network.columns()[:, :2])
        assert network.logits(features).argmax(1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("graph", ["fp32", "fp16"])
def test_the_graphs_suit_tensorrt(retinanet, graph, tmp_path):
    assert_importable(retinanet / f"{graph}.onnx")
    assert_builds(retinanet, graph, tmp_path)


def test_words_and_phrases(tuned):
    table = open_table(tuned)
    for typed, stored in (
        ("CAT", "cat"),
        ("zebra", "Zebra"),
        ("Traffic Light", "traffic_light"),
        ("motorbike", "motorcycle"),
    ):
        assert np.array_equal(table.vector(typed), table.find(stored))
    mean = table.vector("red") + table.vector("fox")
    assert np.allclose(table.vector("the red fox"), mean / np.linalg.norm(mean), atol=1e-6)


def test_an_unknown_word_is_refused_or_taught(retinanet):
    image, boxes = scene((RED, 2, 2))
    with Detector(retinanet) as detector:
        with pytest.raises(AsdError, match="Did you mean bird"):
            detector.add_class("brid")
        with pytest.raises(AsdError, match="built into the model"):
            detector.remove_class("cat")
        assert detector.add_class("widget 9", Example(image, boxes)).kind == "few-shot"
        assert "widget 9" in detector.detect(image).names


def test_a_device_needs_no_torch(retinanet, clip, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError")
    arguments = "--model", retinanet, "--source", clip, "--only", "fox", "--threshold", 0, "--max-frames", 1
    (line,) = json_lines(run("asd-edge", *arguments, env=os.environ | {"PYTHONPATH": str(tmp_path)}).stdout)
    assert line["detections"][0]["name"] == "fox"


def test_evaluation_has_both_protocols(retinanet, inputs):
    with Detector(retinanet) as detector:
        general, novel = evaluate(
            pipeline_of(detector), library_of(detector), read_dataset(inputs / "data", "val"), EvaluationSettings()
        ).protocols
    assert (general.name, general.pictures, novel.name, novel.pictures) == ("GASD", 4, "ASD", 2)
    assert list(general.means()) == ["seen", "few-shot", "unseen", "harmonic mean", "all"]


def test_fine_tuning_an_owls_heads(checkpoint, train, tmp_path, caplog):
    write_voc(tmp_path / "data/train", squares(12) | {"cut.jpg": squares(1)["p0.png"]})
    cut = tmp_path / "data/train/JPEGImages/cut.jpg"
    cut.write_bytes(cut.read_bytes()[:2000])
    write_voc(tmp_path / "data/val", squares(5, prefix="v"))
    arguments = "--data", "data", "--epochs", 25, "--learning-rate", 3e-3, "--validate-every", 0
    train("finetune", "--checkpoint", checkpoint, *arguments, "--output", "heads")
    bundle = export("heads", tmp_path / "bundle", ExportSettings())
    assert bundle.manifest.classes == (("cat", "seen"), ("dog", "seen"))
    with Detector(bundle.folder) as detector:
        scored = read_dataset(tmp_path / "data", "val")
        (protocol,) = evaluate(pipeline_of(detector), library_of(detector), scored, EvaluationSettings()).protocols
        assert protocol.means()["seen"]["ap50"] > 90
    assert "cut.jpg" in caplog.text and "just two photos" not in caplog.text
    assert not transformers.OwlViTForObjectDetection.from_pretrained("heads", output_loading_info=True)[1][
        "missing_keys"
    ]
