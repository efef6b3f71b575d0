from asd_runtime.common.arrays import Array

def suppress(
    boxes: Array,
    scores: Array,
    labels: Array,
    out: Array,
    score_threshold: float,
    iou_threshold: float,
    scale: tuple[float, float],
    offset: tuple[float, float],
    limit: tuple[float, float],
    vectorised: bool,
    /,
) -> int: ...
def instructions() -> str: ...
