"""Other ways to run the same OWL-ViT weights, each from a BGR frame to boxes, with its text embeddings cached."""

import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn
from torchvision.ops import batched_nms, box_convert
from transformers import AutoProcessor, OwlViTForObjectDetection

from asd_export.hub import DEFAULT_CHECKPOINT, fetch
from asd_runtime.bundle.contract import Candidates
from asd_runtime.common.arrays import Bgr

Detect = Callable[[Bgr, float], Candidates]

SIDE, NMS_IOU = 768, 0.6


class Owl(nn.Module):
    """From normalised pixels to logits and boxes. It gets our prompt, and our NMS setting, which both help it."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        folder = fetch(DEFAULT_CHECKPOINT)
        self.processor = AutoProcessor.from_pretrained(folder)
        self.model = OwlViTForObjectDetection.from_pretrained(folder)
        tokens = self.processor.tokenizer(
            [f"a photo of a {name}." for name in names], padding=True, return_tensors="pt"
        )
        with torch.no_grad():
            pooled = self.model.owlvit.text_model(**tokens).pooler_output
            self.register_buffer("text", nn.functional.normalize(self.model.owlvit.text_projection(pooled), dim=-1))
        self.eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        grid = self.model.image_embedder(pixels)[0]
        regions = grid.flatten(1, 2)
        return self.model.class_predictor(regions, self.text[None])[0], self.model.box_predictor(regions, grid)

    def around(self, network: Callable[[Tensor], Sequence[object]], device: str = "cpu") -> Detect:
        """The library's own picture processor before `network`, and torchvision's NMS after it."""

        @torch.inference_mode()
        def detect(frame: Bgr, threshold: float) -> Candidates:
            rgb = torch.from_numpy(frame).to(device).permute(2, 0, 1).flip(0)
            pixels = self.processor.image_processor(rgb, return_tensors="pt").pixel_values
            logits, cxcywh = (torch.as_tensor(output)[0].float() for output in network(pixels))
            scores, labels = logits.sigmoid().max(1)
            size, passing = cxcywh.new_tensor(frame.shape[1::-1] * 2), scores >= threshold
            found = (
                (box_convert(cxcywh, "cxcywh", "xyxy").clamp(0, 1) * size)[passing],
                scores[passing],
                labels[passing],
            )
            kept = batched_nms(*found, NMS_IOU)
            return Candidates(*(tensor[kept].cpu().numpy() for tensor in found))

        return detect


def plain_export(module: nn.Module, path: Path, example: Tensor) -> Path:
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module, (example,), path, input_names=["pixels"], opset_version=17, dynamo=False)
    return path


def _through_openvino(owl: Owl, graph: Path) -> Detect:
    import openvino  # type: ignore[import-untyped]

    compiled = openvino.Core().compile_model(graph, "CPU")
    return owl.around(lambda pixels: compiled(np.ascontiguousarray(pixels)).to_tuple())


def openvino_rival(names: Sequence[str]) -> Detect:
    """The fastest of the rivals on a CPU."""
    owl = Owl(names)
    with tempfile.TemporaryDirectory() as scratch:
        return _through_openvino(owl, plain_export(owl, Path(scratch, "plain.onnx"), torch.zeros(1, 3, SIDE, SIDE)))


def cpu_rivals(names: Sequence[str], scratch: Path) -> dict[str, Detect]:
    owl = Owl(names)
    graph = plain_export(owl, scratch / "plain.onnx", torch.zeros(1, 3, SIDE, SIDE))
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    return {
        "transformers": owl.around(owl),
        "ONNX Runtime FP32": owl.around(lambda pixels: session.run(None, {"pixels": pixels.numpy()})),
        "OpenVINO default": _through_openvino(owl, graph),
    }
