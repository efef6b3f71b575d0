"""A training run as a model family."""

import copy
import io
import shutil
import warnings
from logging import getLogger
from pathlib import Path

import onnx
import torch
from safetensors.torch import save
from torch import Tensor, nn

from asd_export import tail
from asd_export.family import Columns, Family
from asd_export.graph import OPSET, Graph, Value
from asd_export.retinanet.network import AnyShotRetinaNet, load_network
from asd_export.retinanet.run import NMS_IOU, read_state
from asd_runtime.bundle.columns import ActiveClass, Column
from asd_runtime.bundle.contract import GraphName
from asd_runtime.classes.naming.words import SEMANTICS, VECTORS, WORDS
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import checksum

log = getLogger(__name__)


class _Trunk(nn.Module):
    """The network without U·g(W), and with what the boxes take from the word vectors frozen."""

    box_columns: Tensor

    def __init__(self, network: AnyShotRetinaNet, dtype: torch.dtype, size: tuple[int, int]) -> None:
        super().__init__()
        self.register_buffer("box_columns", network.box_columns().detach().to(dtype))
        self.network = copy.deepcopy(network).to(dtype)
        self.network.anchors = network.anchors  # FP16 would move them by whole pixels.
        self._size = torch.tensor(size * 2, dtype=torch.float32)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features, boxes = self.network(image, self.box_columns)
        return features.float(), boxes / self._size


class RetinaNetFamily(Family):
    graphs = ("fp32", "fp16")
    naming = "words"
    without_int8 = "A RetinaNet has FP32 and FP16 graphs."
    threshold = 0.3
    nms_iou = NMS_IOU
    regions_per_object = 20  # It is trained to fire on every anchor that overlaps an object well.

    def __init__(self, checkpoint: Path, size: tuple[int, int] | None) -> None:
        if (state := read_state(checkpoint)).step < state.steps:
            log.warning("The run is unfinished: at step %d of %d.", state.step, state.steps)
        self._run, self.weights_id = checkpoint.parent, checksum(checkpoint)
        self._network, self._detector = load_network(checkpoint)
        self.resize = self._detector.architecture.resize
        if size not in (None, (self.resize.width, self.resize.height)):
            raise AsdError("A RetinaNet is exported at the size it was trained for", "Give --size to asd-train base.")
        features = self._detector.architecture.features
        self.dimensions = tail.dimensions(len(self._network.anchors), features, len(self._detector.names))

    def add_trunk(self, graph: Graph, image: Value, name: GraphName) -> tuple[Value, Value]:
        width, height = self.resize.width, self.resize.height
        trunk = _Trunk(self._network, torch.float16 if name == "fp16" else torch.float32, (width, height)).eval()
        exported, outputs = io.BytesIO(), ["trunk_features", "trunk_boxes"]
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The tracer warns of every shape that it fixes, which is the intent.
            # The newer exporter starts at opset 18, and the tail that follows is written in 17.
            torch.onnx.export(
                trunk,
                (torch.zeros(1, height, width, 3, dtype=torch.uint8),),
                exported,  # type: ignore[arg-type]
                input_names=[image],
                output_names=outputs,
                opset_version=OPSET,
                dynamo=False,
            )
        graph.include(onnx.load_from_string(exported.getvalue()))
        return outputs[0], outputs[1]

    @torch.no_grad()
    def write_naming(self, folder: Path) -> Columns:
        network, detector = self._network, self._detector
        for name in (WORDS, VECTORS):
            shutil.copyfile(self._run / name, folder / name)
        adaptation = {} if network.g.M is None else {"MD": network.g.M @ network.g.D}
        (folder / SEMANTICS).write_bytes(save({"U": network.U, "bias": network.novel_bias(), **adaptation}))
        columns = list(map(Column, network.columns().T.numpy(), network.biases().tolist()))
        generic = Column(network.columns().mean(1).numpy(), network.bias.item())
        return Columns(list(map(ActiveClass, detector.names, detector.kinds, columns)), columns[:16], generic)
