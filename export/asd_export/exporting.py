"""From a checkpoint to a checked bundle."""

import importlib.util
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby, product
from logging import getLogger
from pathlib import Path
from shutil import copyfile

import msgspec
import numpy as np
from safetensors.numpy import save

from asd_export.banking import make_bank
from asd_export.family import Family
from asd_export.graph import Graph, writing_graphs
from asd_export.hub import fetch
from asd_export.owl.checkpoint import OwlCheckpoint
from asd_export.owl.family import OwlFamily
from asd_export.retinanet.run import find_checkpoint
from asd_export.samples import ASTRONAUT, BACKGROUNDS
from asd_export.staging import check_replaceable, staged
from asd_export.tail import add_tail
from asd_runtime.bundle import folder as layout
from asd_runtime.bundle import tokens
from asd_runtime.bundle.columns import ActiveClass, Column
from asd_runtime.bundle.contract import IMAGE, REGION_OUTPUTS, ClassInputs, GraphName, Precision, precision_of
from asd_runtime.bundle.folder import Bundle, Manifest
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import checksum, fingerprint
from asd_runtime.common.progress import progress
from asd_runtime.inference.backends.cpu import CpuBackend, CpuTokenBackend
from asd_runtime.inference.backends.parity import Reference
from asd_runtime.pictures.folders import files_under
from asd_runtime.pictures.reading import to_bgr

log = getLogger(__name__)


@dataclass(frozen=True)
class ExportSettings:
    size: tuple[int, int] | None = None  # width, height
    precision: Precision | None = None
    calibration: Path | None = None
    downloads: Path | None = None  # where a checkpoint is downloaded to; None: the hub's usual cache


def export(checkpoint: str, output: Path, settings: ExportSettings) -> Bundle:
    """`output` ends up holding the whole, checked bundle, or what it held before."""
    check_replaceable(output)
    photos = files_under(settings.calibration) if settings.calibration else []
    if settings.calibration and not photos:
        raise AsdError(f"{settings.calibration} holds no photos", "Give --calibration a folder of typical pictures.")
    family = _family(checkpoint, settings, photos)
    if "int8" not in map(precision_of, family.graphs):
        if settings.precision == "int8":
            raise AsdError("This export can have no INT8 graph", family.without_int8)
        log.info("This bundle will run in FP32 on a CPU. %s", family.without_int8)

    with staged(output) as folder:
        _write_graphs(family, folder)
        classes, probes, generic = family.write_naming(folder)
        if classes:
            _write_classes(folder / layout.BUILT_IN, classes)
        draft = Bundle(folder, _manifest(family, checkpoint, settings.precision, classes, folder))

        _check_graphs(draft, probes)
        if family.shipped_bank and not photos:
            copyfile(family.shipped_bank, folder / layout.BANK)
        else:
            make_bank(draft, photos or _backgrounds_of(checkpoint), generic).save(folder / layout.BANK)
        late = {name: checksum(folder / name) for name in (layout.REFERENCE, layout.BANK)}
        manifest = replace(draft.manifest, checksums=draft.manifest.checksums | late)
        (folder / layout.MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
    return Bundle(output)


def _weights_file(name: GraphName) -> str:
    """Graphs share their weights. There are two files, so that a start reads and checks only the one that it needs."""
    return "int8.weights" if precision_of(name) == "int8" else "float.weights"


def _write_graphs(family: Family, folder: Path) -> None:
    """Each precision's graph for whole pictures and, if the family has tokens, its token graph."""
    suffixes = ["", tokens.SUFFIX] if family.tokens else [""]
    for weights, group in groupby(family.graphs, _weights_file):
        wanted = list(product(group, suffixes))
        with writing_graphs(folder, *(name + suffix for name, suffix in wanted), weights=weights) as graphs:
            for (name, suffix), graph in zip(progress(wanted, "Writing graphs", "graph"), graphs, strict=True):
                add_nodes = _add_token_nodes if suffix else _add_picture_nodes
                add_nodes(graph, family, name)


def _add_picture_nodes(graph: Graph, family: Family, name: GraphName) -> None:
    image = graph.input(IMAGE, np.uint8, [1, family.resize.height, family.resize.width, 3])
    add_tail(graph, *family.add_trunk(graph, image, name), family.dimensions)


def _add_token_nodes(graph: Graph, family: Family, name: GraphName) -> None:
    regions = family.add_token_trunk(graph, name)
    for output, value, width in zip(REGION_OUTPUTS, regions, (family.dimensions.width, 4), strict=True):
        graph.output(output, value, np.float32, ["views", "count", width])


def _backgrounds_of(checkpoint: str) -> list[Path]:
    """The sample of its training pictures that a run keeps."""
    given = Path(checkpoint).expanduser()
    folder = (given.parent if given.is_file() else given) / BACKGROUNDS
    if not (photos := files_under(folder)):
        log.warning(
            "The background bank comes from just two photos, so taught classes will raise more false alarms. "
            "Give --calibration a folder of typical pictures."
        )
    return photos


def _family(checkpoint: str, settings: ExportSettings, photos: list[Path]) -> Family:
    if not (run := find_checkpoint(Path(checkpoint).expanduser())):
        owl = OwlCheckpoint(fetch(checkpoint, settings.downloads))
        return OwlFamily(owl, settings.size, photos, exact=settings.precision == "fp32")
    if not all(map(importlib.util.find_spec, ("torch", "torchvision", "timm"))):
        raise AsdError("Exporting a training run needs PyTorch", "Export it where it was trained, and copy the bundle.")
    from asd_export.retinanet.family import RetinaNetFamily

    return RetinaNetFamily(run, settings.size)


def _write_classes(path: Path, classes: list[ActiveClass]) -> None:
    weights = np.stack([entry.column.weights for entry in classes])
    bias = np.array([entry.column.bias for entry in classes], np.float32)
    path.write_bytes(save({"weights": weights, "bias": bias}))


def _manifest(
    family: Family, checkpoint: str, precision: Precision | None, classes: list[ActiveClass], folder: Path
) -> Manifest:
    resize, local = family.resize, Path(checkpoint).expanduser()
    base_id = fingerprint(family.weights_id, resize.width, resize.height, resize.fit, resize.interpolation)
    patch_features = family.dimensions.patch_features
    return Manifest(
        asd_edge_bundle=layout.FORMAT_VERSION,
        checkpoint=local.resolve().name if local.exists() else checkpoint,  # A path would tell of its owner's disk.
        model_id=fingerprint(base_id, patch_features) if patch_features else base_id,
        base_model_id=base_id if patch_features else None,
        resize=resize,
        dimensions=family.dimensions,
        threshold=family.threshold,
        nms_iou=family.nms_iou,
        regions_per_object=family.regions_per_object,
        naming=family.naming,
        tokens=family.tokens,
        classes=tuple((entry.name, entry.kind) for entry in classes),
        graphs=family.graphs,
        weights={name: _weights_file(name) for name in family.graphs},
        precision=precision,
        checksums={path.name: checksum(path) for path in sorted(folder.iterdir())},
    )


def _check_graphs(bundle: Bundle, probes: list[Column]) -> None:
    """Record what the FP32 graph gives for a real photo, and hold every graph to it."""
    weights = np.stack([probe.weights for probe in probes], axis=1)
    bias = np.array([probe.bias for probe in probes], np.float32)
    reference = None
    for name in progress(bundle.manifest.graphs, "Checking graphs", "graph"):  # FP32 is first.
        with closing(CpuBackend(bundle, name)) as backend:
            if reference is None:
                bundle.manifest.resize.into(backend.image, to_bgr(ASTRONAUT))
                backend.set_classes(ClassInputs(weights, bias, bias).padded())
                regions = backend.run_with_regions()[1]
                reference = Reference.of(backend.image.copy(), weights, bias, regions)
                reference.save(bundle.folder / layout.REFERENCE)
            drift = reference.drift(backend)
        if bundle.manifest.tokens and not drift:
            with closing(CpuTokenBackend(bundle, name)) as token_backend:
                drift = reference.token_drift(token_backend, bundle.manifest.tokens)
        if drift:
            cure = "Calibrate on more varied photos, or on none." if "int8" in name else "Check the checkpoint."
            raise AsdError(f"The {name} graph failed its check, so nothing was exported: {drift}", cure)
