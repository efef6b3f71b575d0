"""Finding a checkpoint: a local folder, or a download from the Hugging Face hub."""

import re
from pathlib import Path

from asd_runtime.common.errors import AsdError

DEFAULT_CHECKPOINT = "google/owlvit-base-patch32"


def fetch(checkpoint: str) -> Path:
    """The checkpoint's folder. Downloads resume, and land in the hub's usual cache only when whole."""
    local = Path(checkpoint).expanduser()
    if local.is_file() and local.suffix not in (".safetensors", ".json"):
        raise AsdError(f"{local} is not a supported checkpoint", "Give a hub id, a model's folder or a training run.")
    if local.exists():
        return local if local.is_dir() else local.parent
    mistyped_path = local.parent.is_dir() and not checkpoint.startswith("google/")  # such as runs/bsae
    if mistyped_path or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", checkpoint):
        raise AsdError(
            f"There is no checkpoint at {checkpoint}", f"Give a folder, or a hub id like {DEFAULT_CHECKPOINT}."
        )

    from huggingface_hub import hf_hub_download, snapshot_download

    from asd_export.owl.checkpoint import CONFIG, read_config

    try:
        # The config comes first, so that another kind of model is refused before its weights are fetched.
        read_config(Path(hf_hub_download(checkpoint, CONFIG)).parent, checkpoint)
        return Path(snapshot_download(checkpoint, allow_patterns=["*.json", "merges.txt", "model*.safetensors"]))
    except AsdError:
        raise
    except Exception as error:  # The hub's client raises its HTTP library's errors, which differ between releases.
        raise AsdError(
            f"Cannot download {checkpoint}: {(str(error) or type(error).__name__).splitlines()[0]}",
            "Check the name and the network, or copy a bundle exported elsewhere and give it to --model.",
        ) from error
