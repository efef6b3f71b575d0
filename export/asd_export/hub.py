"""Finding a checkpoint: a local folder, or a download from the Hugging Face hub."""

import re
from pathlib import Path

from asd_runtime.common.errors import AsdError

DEFAULT_CHECKPOINT = "google/owlvit-base-patch32"
# The shipped statistics and bank belong to these very weights.
_REVISIONS = {DEFAULT_CHECKPOINT: "cbc355fb364588351c5d51c7f74465e8e7ec6f72"}
_ELSEWHERE = "copy a bundle exported elsewhere and give it to --model."
_LONGEST_TIMEOUT_SECONDS = 24 * 60 * 60


def limit_timeouts() -> None:
    """Call this before any download. A timeout of years, set to mean "never", overflows in the hub's HTTP library."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _LONGEST_TIMEOUT_SECONDS)


def fetch(checkpoint: str, downloads: Path | None = None) -> Path:
    """The checkpoint's folder.

    What the hub's usual cache lacks is downloaded to `downloads`, or else into that cache. Downloads resume.
    """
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
    try:
        return _download(checkpoint, downloads)
    except AsdError:
        raise
    except Exception as error:  # The hub's client raises its HTTP library's errors, which differ between releases.
        raise _explained(checkpoint, error) from error


def _download(checkpoint: str, downloads: Path | None) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download, try_to_load_from_cache

    from asd_export.owl.checkpoint import CONFIG, read_config

    limit_timeouts()
    revision = _REVISIONS.get(checkpoint)
    is_cached = isinstance(try_to_load_from_cache(checkpoint, "model.safetensors", revision=revision), str)
    cache = None if is_cached else downloads
    # The config comes first, so that another kind of model is refused before its weights are fetched.
    read_config(Path(hf_hub_download(checkpoint, CONFIG, revision=revision, cache_dir=cache)).parent, checkpoint)
    wanted = ["*.json", "merges.txt", "model*.safetensors"]
    return Path(snapshot_download(checkpoint, revision=revision, cache_dir=cache, allow_patterns=wanted))


def _explained(checkpoint: str, error: Exception) -> AsdError:
    from huggingface_hub.errors import GatedRepoError, LocalEntryNotFoundError, RepositoryNotFoundError

    if isinstance(error, GatedRepoError):
        return AsdError(f"{checkpoint} is gated", "Accept its terms on its page at the hub, and set HF_TOKEN.")
    if isinstance(error, RepositoryNotFoundError):
        return AsdError(f"The hub has no model {checkpoint}", "Check the name. For a private one, set HF_TOKEN.")
    if isinstance(error, LocalEntryNotFoundError):
        return AsdError(
            f"The hub cannot be reached, and {checkpoint} has not been downloaded",
            f"Connect to the network and unset HF_HUB_OFFLINE, or {_ELSEWHERE}",
        )
    reason = (str(error) or type(error).__name__).splitlines()[0]
    return AsdError(f"Cannot download {checkpoint}: {reason}", f"Try again, or {_ELSEWHERE}")
