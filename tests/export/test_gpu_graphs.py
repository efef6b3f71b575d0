import pytest

from tests.support.gpu_graphs import assert_builds, assert_importable

CASES = [
    *(("bundle", graph + kind) for graph in ("fp32", "fp16", "int8-gpu") for kind in ("", "-tokens")),
    ("other_bundle", "fp16"),
    *(
        pytest.param("real_bundle", graph, marks=pytest.mark.real)
        for graph in ("fp32", "fp16", "int8-gpu", "fp16-tokens")
    ),
]


@pytest.mark.parametrize(("fixture", "graph"), CASES)
def test_uses_only_what_tensorrt_imports(request, fixture, graph):
    assert_importable(request.getfixturevalue(fixture) / f"{graph}.onnx")


@pytest.mark.parametrize(("fixture", "graph"), CASES)
def test_builds_in_real_tensorrt(request, tmp_path, fixture, graph):
    assert_builds(request.getfixturevalue(fixture), graph, tmp_path)
