"""A tiny OWL checkpoint with random weights, written without PyTorch, and pictures that it can be taught from."""

import json

import numpy as np
from safetensors.numpy import save_file
from tokenizers.pre_tokenizers import ByteLevel

from asd_export.exporting import ExportSettings, export

SIDE, PATCH, WIDTH, TEXT_WIDTH, LAYERS, MAX_TOKENS = 128, 16, 48, 32, 2, 40
RED, GREEN, BLUE = (30, 30, 230), (40, 200, 40), (230, 60, 30)


def write_checkpoint(folder, kind="owlvit", seed=0, activation="quick_gelu"):
    generator, tensors = np.random.default_rng(seed), {}

    def normal(name, *shape, scale=1.0, mean=0.0):
        tensors[name] = generator.normal(mean, scale, shape).astype(np.float32)

    def linear(name, inputs, outputs, gain=1.0, bias=0.0):
        normal(f"{name}.weight", outputs, inputs, scale=gain / inputs**0.5)
        normal(f"{name}.bias", outputs, scale=0.05, mean=bias)

    def norm(name, width):
        normal(f"{name}.weight", width, scale=0.1, mean=1)
        normal(f"{name}.bias", width, scale=0.05)

    letters = sorted(ByteLevel.alphabet())
    words = [*letters, *(f"{letter}</w>" for letter in letters), "ph", "of</w>", "<|startoftext|>", "<|endoftext|>"]
    vision, text = f"{kind}.vision_model", f"{kind}.text_model"
    for tower, width in ((vision, WIDTH), (text, TEXT_WIDTH)):
        for layer in (f"{tower}.encoder.layers.{index}" for index in range(LAYERS)):
            for name in ("q", "k", "v", "out"):
                linear(f"{layer}.self_attn.{name}_proj", width, width, 0.2 if (tower, name) == (vision, "out") else 1)
            linear(f"{layer}.mlp.fc1", width, 2 * width)
            linear(f"{layer}.mlp.fc2", 2 * width, width, 0.5)
            norm(f"{layer}.layer_norm1", width)
            norm(f"{layer}.layer_norm2", width)
    normal(f"{vision}.embeddings.class_embedding", WIDTH)
    normal(f"{vision}.embeddings.patch_embedding.weight", WIDTH, 3, PATCH, PATCH, scale=0.04)
    normal(f"{vision}.embeddings.position_embedding.weight", (SIDE // PATCH) ** 2 + 1, WIDTH, scale=0.1)
    normal(f"{text}.embeddings.token_embedding.weight", len(words), TEXT_WIDTH)
    normal(f"{text}.embeddings.position_embedding.weight", MAX_TOKENS, TEXT_WIDTH)
    normal(f"{kind}.text_projection.weight", TEXT_WIDTH, TEXT_WIDTH)
    normal(f"{kind}.visual_projection.weight", TEXT_WIDTH, WIDTH)
    normal(f"{kind}.logit_scale")
    for name in (f"{vision}.pre_layernorm", f"{vision}.post_layernorm", "layer_norm"):
        norm(name, WIDTH)
    norm(f"{text}.final_layer_norm", TEXT_WIDTH)
    linear("class_head.dense0", WIDTH, TEXT_WIDTH)
    linear("class_head.logit_shift", WIDTH, 1, 0.02, bias=-0.6)
    linear("class_head.logit_scale", WIDTH, 1, 0.1, bias=8)
    for head, outputs in (("box_head", 4), ("objectness_head", 1))[: 1 + (kind == "owlv2")]:
        linear(f"{head}.dense0", WIDTH, WIDTH)
        linear(f"{head}.dense1", WIDTH, WIDTH)
        linear(f"{head}.dense2", WIDTH, outputs, 0.05)
    tensors["box_head.dense2.bias"][:] = 0, 0, 0.85, 0.85  # Boxes of two patches, around each patch's far corner.

    tower = {"num_hidden_layers": LAYERS, "num_attention_heads": 4, "hidden_act": activation}
    text_config = {"hidden_size": TEXT_WIDTH, "intermediate_size": 2 * TEXT_WIDTH, "vocab_size": len(words)}
    text_config |= {
        "max_position_embeddings": MAX_TOKENS,
        "bos_token_id": len(words) - 2,
        "eos_token_id": len(words) - 1,
    }
    vision_config = {"hidden_size": WIDTH, "intermediate_size": 2 * WIDTH, "image_size": SIDE, "patch_size": PATCH}
    config = {"model_type": kind, "projection_dim": TEXT_WIDTH, "text_config": tower | text_config}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config | {"vision_config": tower | vision_config}))
    (folder / "vocab.json").write_text(json.dumps({word: index for index, word in enumerate(words)}))
    (folder / "merges.txt").write_text("#version: 0.2\np h\no f</w>\n")
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def write_bundle(folder):
    return export(str(write_checkpoint(folder / "checkpoint")), folder / "bundle", ExportSettings()).folder


def scene(*squares, scale=2, seed=0):
    """Grey noise with squares of (colour, column, row), each exactly one of the tiny model's boxes. Returns both."""
    image = np.random.default_rng(seed).integers(110, 146, (SIDE * scale, SIDE * scale, 3), dtype=np.uint8)
    boxes = []
    for colour, column, row in squares:
        left, top, side = column * PATCH * scale, row * PATCH * scale, PATCH * scale
        image[top : top + 2 * side, left : left + 2 * side] = np.array(colour) // 2
        image[top : top + side, left : left + side] = colour
        boxes.append([left, top, left + 2 * side, top + 2 * side])
    return image, boxes
