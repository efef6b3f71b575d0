"""The ONNX Runtime CUDA back end's own logic, with real bindings over CPU memory."""

from contextlib import closing

import pytest

from asd_edge import AsdError, Detector
from asd_runtime.bundle.folder import Bundle
from asd_runtime.inference.backends.selection import BackendChoice
from tests.runtime.test_tensorrt import assert_same, title
from tests.support.doubles import install_cuda_provider


@pytest.fixture
def provider(monkeypatch):
    return install_cuda_provider(monkeypatch)


@pytest.mark.parametrize("captures", [True, False])
def test_classes_change_under_frozen_buffers(provider, bundle, library, captures):
    provider.captures = captures
    with Detector(bundle, library, "cuda") as detector, Detector(bundle, library, "cpu", precision="fp32") as reference:
        assert detector.backend == "ONNX Runtime CUDA, FP16"
        names = [f"thing {number}" for number in range(18)]
        for change, chosen in (
            (detector.add_class, names[:2]),
            (detector.add_class, names),
            (detector.remove_class, names[:9]),
        ):
            for name in chosen:
                change(name)
            assert detector.classes == reference.classes
            assert_same(detector, reference)


def test_fused_attention_comes_first_and_a_gpu_that_refuses_it_still_gets_fp16(provider, bundle):
    with closing(BackendChoice("cuda").open(Bundle(bundle))) as backend:
        assert backend.graph == "fp16-cuda"
    provider.refuses = "fp16-cuda.onnx"
    with closing(BackendChoice("cuda").open(Bundle(bundle))) as backend:
        assert backend.graph == "fp16"


def test_a_provider_that_does_not_load_is_never_taken_for_the_gpu(provider, bundle):
    provider.loads = False
    with pytest.raises(AsdError, match="does not load"):
        title(bundle, "cuda")
    assert "CUDA" not in title(bundle, "auto")
