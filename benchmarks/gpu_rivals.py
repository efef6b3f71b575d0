"""The GPU rivals. NanoOWL's method is reimplemented from a description of it: this is not NanoOWL's code."""

from collections.abc import Callable, Sequence
from pathlib import Path

import onnx
import onnxruntime
import torch
from torch import Tensor, nn
from torchvision.ops import box_convert, roi_align

from asd_runtime.bundle.contract import Candidates
from asd_runtime.common.arrays import Bgr
from asd_runtime.inference.backends.tensorrt.versions import load_tensorrt
from benchmarks.rivals import SIDE, Detect, Owl, plain_export

Engine = Callable[[Tensor], list[Tensor]]


class _Encoder(nn.Module):
    """Up to the class embeddings and boxes, in FP16."""

    def __init__(self, owl: Owl) -> None:
        super().__init__()
        self.model = owl.model

    def forward(self, pixels: Tensor) -> list[Tensor]:
        grid, head = self.model.image_embedder(pixels.to(self.model.dtype))[0], self.model.class_head
        x = grid.flatten(1, 2)
        outputs = (
            head.dense0(x),
            head.logit_shift(x),
            head.elu(head.logit_scale(x)) + 1,
            self.model.box_predictor(x, grid),
        )
        return [output.float() for output in outputs]


def _tensorrt_engine(graph: Path, outputs: dict[str, Tensor]) -> Engine:
    trt = load_tensorrt()
    builder = trt.api.Builder(trt.logger)
    network, config = builder.create_network(trt.network_flags()), builder.create_builder_config()
    parser = trt.api.OnnxParser(network, trt.logger)
    if not parser.parse_from_file(str(graph)):
        raise SystemExit(f"TensorRT cannot import the rival's graph: {parser.get_error(0)}")
    runtime = trt.api.Runtime(trt.logger)
    engine = runtime.deserialize_cuda_engine(builder.build_serialized_network(network, config))
    context = trt.execution_context(engine)

    def run(pixels: Tensor, alive: object = (runtime, engine)) -> list[Tensor]:
        for name, tensor in {"pixels": pixels, **outputs}.items():
            context.set_tensor_address(name, tensor.data_ptr())
        context.execute_async_v3(torch.cuda.current_stream().cuda_stream)
        return list(outputs.values())

    return run


def _onnx_runtime_engine(graph: Path, outputs: dict[str, Tensor], device: str) -> Engine:
    session = onnxruntime.InferenceSession(graph, providers=[f"{device.upper()}ExecutionProvider"])
    if not session.get_providers()[0].startswith(device.upper()):
        raise SystemExit("ONNX Runtime's CUDA provider does not load.")
    binding = session.io_binding()
    for name, tensor in outputs.items():
        binding.bind_output(name, device, 0, onnx.TensorProto.FLOAT, tuple(tensor.shape), tensor.data_ptr())

    def run(pixels: Tensor) -> list[Tensor]:
        binding.bind_input("pixels", device, 0, onnx.TensorProto.FLOAT, tuple(pixels.shape), pixels.data_ptr())
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        return list(outputs.values())

    return run


def _captured_engine(encoder: _Encoder, example: Tensor) -> Engine:
    """PyTorch's fused attention under a CUDA graph. Where TensorRT cannot run, this comes nearest to its speed."""
    pixels, graph, stream = example.clone(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.no_grad():
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):  # The first runs allocate, which a capture must not see.
                encoder(pixels)
        torch.cuda.synchronize()
        with torch.cuda.graph(graph):
            outputs = encoder(pixels)

    def run(new_pixels: Tensor) -> list[Tensor]:
        pixels.copy_(new_pixels)
        graph.replay()
        return outputs

    return run


def _nanoowl_method(owl: Owl, engine: Engine, device: str) -> Detect:
    processor, text = owl.processor.image_processor, owl.text.float()
    mean, std = (
        255 * torch.tensor(values, device=device).view(1, 3, 1, 1)
        for values in (processor.image_mean, processor.image_std)
    )

    @torch.inference_mode()
    def detect(frame: Bgr, threshold: float) -> Candidates:
        image = (torch.from_numpy(frame).to(device).permute(2, 0, 1).flip(0)[None].float() - mean) / std
        height, width = frame.shape[:2]
        side = max(height, width)
        corner = torch.tensor([(width - side) / 2, (height - side) / 2], device=device)
        square = roi_align(image, [torch.cat([corner, corner + side])[None]], SIDE, aligned=True).contiguous()
        embeddings, shift, scale, cxcywh = (output[0] for output in engine(square))
        scores, labels = ((nn.functional.normalize(embeddings, dim=-1) @ text.T + shift) * scale).sigmoid().max(1)
        passing = torch.zeros_like(labels, dtype=torch.bool)
        for label in range(len(text)):
            passing |= (labels == label) & (scores > threshold)
        boxes = box_convert(cxcywh, "cxcywh", "xyxy") * side + corner.repeat(2)
        found = boxes[passing].cpu().numpy(), scores[passing].cpu().numpy(), labels[passing].cpu().numpy()
        return Candidates(*(array[(-found[1]).argsort()] for array in found))

    return detect


def gpu_rivals(names: Sequence[str], scratch: Path, backend: str, device: str = "cuda") -> dict[str, Detect]:
    """The engine runs on what our side runs on. `device="cpu"` only tries the code, in FP32."""
    dtype = torch.float16 if device == "cuda" else torch.float32
    owl = Owl(names).to(device, dtype)
    encoder, example = _Encoder(owl).eval(), torch.zeros(1, 3, SIDE, SIDE, device=device)
    graph = plain_export(encoder, scratch / "encoder.onnx", example)
    with torch.no_grad():
        outputs = dict(zip((output.name for output in onnx.load(graph).graph.output), encoder(example), strict=True))
    engine = _tensorrt_engine(graph, outputs) if backend == "tensorrt" else _onnx_runtime_engine(graph, outputs, device)
    rivals = {
        "transformers FP16": owl.around(lambda pixels: owl(pixels.to(dtype)), device),
        f"NanoOWL's method on {backend}": _nanoowl_method(owl, engine, device),
    }
    if device == "cuda":
        rivals["NanoOWL's method on a PyTorch CUDA graph"] = _nanoowl_method(
            owl, _captured_engine(encoder, example), device
        )
    return rivals
