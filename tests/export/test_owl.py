"""The graphs against `transformers`, which is the independent reference."""

import cv2
import numpy as np
import pytest

from asd_edge import Detector
from asd_export.exporting import ExportSettings, export
from asd_export.hub import DEFAULT_CHECKPOINT, fetch
from asd_export.samples import COFFEE
from asd_runtime.bundle.folder import Bundle
from asd_runtime.classes.naming.encoder import open_encoder
from asd_runtime.pictures.geometry import areas, iou
from asd_runtime.pictures.reading import to_bgr
from tests.support import tiny
from tests.support.parts import class_inputs, pipeline_of

transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")

NAMES = ["coffee cup", "spoon", "Café 7's"]


@pytest.fixture(
    scope="module",
    params=[("owlvit", "quick_gelu"), ("owlv2", "gelu"), pytest.param(None, marks=pytest.mark.real)],
    ids=["owlvit", "owlv2", "real"],
)
def pair(request, workshop):
    """A bundle, and the same checkpoint's model, picture processor and tokenizer in `transformers`."""
    if request.param is None:
        folder = fetch(DEFAULT_CHECKPOINT)
        bundle = export(DEFAULT_CHECKPOINT, workshop / "exact-bundle", ExportSettings(precision="fp32")).folder
        processor = transformers.AutoImageProcessor.from_pretrained(folder)
    else:
        kind, activation = request.param
        folder = tiny.write_checkpoint(workshop / f"{kind}-parity", kind, 5, activation)
        bundle = export(str(folder), workshop / f"{kind}-parity-bundle", ExportSettings(precision="fp32")).folder
        kinds = {"owlvit": transformers.OwlViTImageProcessor, "owlv2": transformers.Owlv2ImageProcessor}
        processor = kinds[kind](size={"height": tiny.SIDE, "width": tiny.SIDE})
    model, report = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"]
    return bundle, model.eval(), processor, transformers.CLIPTokenizer.from_pretrained(folder, pad_token="!")


def both(pair, image, their_image=None):
    """Logits and pixel boxes of every region: ours, then theirs."""
    (bundle, model, processor, tokenizer), their_image = pair, image if their_image is None else their_image
    text = tokenizer([f"a photo of a {name}." for name in NAMES], padding=True, return_tensors="pt")
    with torch.no_grad():
        output = model(**text, **processor(their_image[..., ::-1].copy(), return_tensors="pt"))
    height, width = image.shape[:2]
    x, y, w, h = output.pred_boxes[0].numpy().T
    span = max(width, height) if model.config.model_type == "owlv2" else np.tile((width, height), 2)
    boxes = (np.stack([x - w / 2, y - h / 2, x + w / 2, y + h / 2], axis=1) * span).clip(0, (width, height) * 2)
    with Detector(bundle, backend="cpu", precision="fp32", only=NAMES) as detector:
        regions, classes = pipeline_of(detector).regions(image), class_inputs(detector)
    return regions.features[:, : len(classes.weights)] @ classes.weights, regions.boxes, output.logits[0].numpy(), boxes


def test_logits_and_boxes_are_equal(pair):
    side = pair[1].config.vision_config.image_size
    logits, boxes, their_logits, their_boxes = both(pair, cv2.resize(to_bgr(COFFEE), (side, side)))
    assert np.abs(logits - their_logits).max() < 1e-3
    assert np.abs(boxes - their_boxes).max() / side < 1e-3


@pytest.mark.parametrize("shape", [(1.0, 0.5), (0.375, 0.75)], ids=["wide", "tall"])
def test_from_picture_to_boxes(pair, shape):
    """OpenCV's cubic kernel is not Pillow's. Given one resampling, all else is equal; given each its own, nearly so."""
    resize = Bundle(pair[0]).manifest.resize
    size = np.multiply(shape, resize.width).astype(int)
    image = cv2.resize(to_bgr(COFFEE), size, interpolation=cv2.INTER_AREA)
    logits, boxes, their_logits, their_boxes = both(pair, image, resize.of(image))
    assert np.abs(logits - their_logits).max() < 1e-3 and np.abs(boxes - their_boxes).max() / max(size) < 1e-3

    logits, boxes, their_logits, their_boxes = both(pair, image)
    best = np.argsort(-their_logits.max(axis=1))
    best = best[areas(their_boxes[best]) > 100][:3]  # A region in the padding has no box in the picture.
    assert np.abs(logits - their_logits)[best].max() < 0.3
    assert iou(boxes[best], their_boxes[best]).diagonal().min() > 0.95


@pytest.mark.parametrize("text", ["Traffic  Light", "naïve 猫 🛴", "it's 42?", "a/b_c"])
def test_tokens_are_equal(pair, text):
    assert open_encoder(Bundle(pair[0])).tokens(text) == pair[3](text).input_ids


@pytest.mark.parametrize("size", [(192, 160), (96, 64)])
def test_other_sizes(checkpoint, tmp_path, size):
    """A larger input stretches the position table as `transformers` does. A smaller one is the corner of a full one."""
    bundle = export(str(checkpoint), tmp_path / "bundle", ExportSettings(size))
    image = cv2.resize(to_bgr(COFFEE), size)
    with Detector(bundle.folder, backend="cpu") as detector:
        boxes = pipeline_of(detector).regions(image).boxes
    if size[0] > tiny.SIDE:
        model = transformers.OwlViTForObjectDetection.from_pretrained(checkpoint)
        pixels = transformers.OwlViTImageProcessor(do_resize=False)(image[..., ::-1].copy(), return_tensors="pt")
        with torch.no_grad():
            x, y, w, h = model(torch.tensor([[1, 2]]), **pixels, interpolate_pos_encoding=True).pred_boxes[0].numpy().T
        expected, tolerance = np.stack([x - w / 2, y - h / 2, x + w / 2, y + h / 2], axis=1) * (size * 2), 0.02
    else:
        x, y = (16 * axis.ravel() for axis in np.meshgrid(np.arange(6), np.arange(4)))
        expected, tolerance = np.stack([x, y, x + 32, y + 32], axis=1), 3
    assert np.abs(boxes - expected.clip(0, size * 2)).max() < tolerance
