"""The text encoder and its tokenizer."""

from pathlib import Path

import numpy as np
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

from asd_export.graph import ints, writing_graphs
from asd_export.owl.checkpoint import OwlCheckpoint
from asd_export.owl.layers import LARGE_TENSOR, Layers
from asd_runtime.classes.naming import text
from asd_runtime.common.errors import AsdError

_START, _END = "<|startoftext|>", "<|endoftext|>"
# CLIP's pieces: English contractions, runs of letters, single digits, runs of anything else.
_PIECES = r"'(?:s|t|re|ve|m|ll|d)|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


def write_text_encoder(folder: Path, checkpoint: OwlCheckpoint, *, exact: bool) -> None:
    """Unless `exact`, the table of tokens is stored in FP16. It is two fifths of the weights, and only looked up."""
    _tokenizer(checkpoint.folder).save(str(folder / text.TOKENIZER), pretty=False)
    tower, prefix = checkpoint.config.text_config, checkpoint.text
    positions = checkpoint.tensor(f"{prefix}.embeddings.position_embedding.weight")
    projection = checkpoint.tensor(f"{checkpoint.config.model_type}.text_projection.weight").T
    with writing_graphs(folder, text.GRAPH) as (graph,):
        layers = Layers(graph)
        graph.metadata[text.POSITIONS] = str(len(positions))
        ids = graph.input(text.TOKEN_IDS, np.int64, ["texts", "tokens"])
        length = graph.op("Shape", ids, start=1)
        causal = np.triu(np.full((len(positions),) * 2, -np.inf, np.float32), 1)
        mask = graph.op("Slice", causal, ints(0, 0), graph.op("Concat", length, length, axis=0))
        table = checkpoint.tensor(f"{prefix}.embeddings.token_embedding.weight")
        stored = np.float32 if exact or table.size < LARGE_TENSOR else np.float16
        x = graph.cast(graph.op("Gather", table.astype(stored), ids), np.float32)
        x = graph.op("Add", x, graph.op("Slice", positions, ints(0), length))
        for block in checkpoint.blocks(prefix, tower):
            x = layers.block(x, block, tower, mask)
        end_token = graph.op("Gather", x, np.int64(-1), axis=1)
        x = layers.norm(end_token, checkpoint.norm(f"{prefix}.final_layer_norm", tower))
        graph.output(text.EMBEDDING, graph.op("MatMul", x, projection), np.float32, ["texts", projection.shape[1]])


def _tokenizer(folder: Path) -> Tokenizer:
    """CLIP's tokenizer over the checkpoint's vocabulary. It has no special words, so a name is only ever text."""
    vocabulary, merges, whole = folder / "vocab.json", folder / "merges.txt", folder / "tokenizer.json"
    try:
        if vocabulary.is_file() and merges.is_file():
            model = models.BPE.from_file(str(vocabulary), str(merges), end_of_word_suffix="</w>", unk_token=_END)
        else:
            model = Tokenizer.from_file(str(whole)).model
    except Exception as error:  # `tokenizers` raises nothing narrower.
        raise AsdError(
            f"The checkpoint {folder} has no usable tokenizer: {error}",
            "Put tokenizer.json, or vocab.json and merges.txt, beside the weights.",
        ) from error
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(_PIECES), "removed", invert=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    ends = [(token, tokenizer.token_to_id(token)) for token in (_START, _END)]
    tokenizer.post_processor = processors.TemplateProcessing(single=f"{_START} $A {_END}", special_tokens=ends)
    return tokenizer
