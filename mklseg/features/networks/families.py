"""The vision transformers that run without PyTorch: where each keeps its weights, and how it differs from the rest.

ViT (Dosovitskiy et al. 2021), CLIP (Radford et al. 2021), DINOv2 (Oquab et al. 2023) with or without registers
(Darcet et al. 2024), SigLIP (Zhai et al. 2023) and SigLIP 2 (Tschannen et al. 2025).
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from mklseg.features.networks.checkpoints import Checkpoint
from mklseg.features.networks.preprocessing import IMAGENET
from mklseg.support.errors import DataError

Interpolation = Literal["bicubic", "antialiased bicubic", "antialiased bilinear"]


@dataclass(frozen=True)
class BlockNames:
    """The names of a block's parts, after `prefix`, in which {} stands for the block's number."""

    prefix: str
    attention_norm: str
    projections: tuple[str, str, str]  # query, key and value
    attention_output: str
    mlp_norm: str
    mlp_input: str
    mlp_output: str
    attention_scale: str | None = None
    mlp_scale: str | None = None


@dataclass(frozen=True)
class Family:
    """The names of a family's tensors, and what its `config` and `preprocessor` say when a key is left out.

    A name of None means that the family has no such part. `last_is_normalised` says whether the last layer's output
    has been through `final_norm`.
    """

    block: BlockNames
    patch_projection: str
    positions: str
    class_token: str | None
    final_norm: str
    config: Mapping[str, Any]
    preprocessor: Mapping[str, Any]
    registers: str | None = None
    first_norm: str | None = None
    last_is_normalised: bool = True
    pooling_head: str | None = None
    embedding_projection: str | None = None
    interpolation: Interpolation = "bicubic"


_BASE = {
    "num_hidden_layers": 12,
    "hidden_size": 768,
    "num_attention_heads": 12,
    "patch_size": 16,
    "image_size": 224,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-6,
}
_CROPPED = {"size": 224, "do_center_crop": True, "crop_size": 224, "resample": 3}

_VIT = Family(
    block=BlockNames(
        prefix="encoder.layer.{}.",
        attention_norm="layernorm_before",
        projections=("attention.attention.query", "attention.attention.key", "attention.attention.value"),
        attention_output="attention.output.dense",
        mlp_norm="layernorm_after",
        mlp_input="intermediate.dense",
        mlp_output="output.dense",
    ),
    patch_projection="embeddings.patch_embeddings.projection",
    positions="embeddings.position_embeddings",
    class_token="embeddings.cls_token",
    final_norm="layernorm",
    config=_BASE | {"layer_norm_eps": 1e-12},
    preprocessor={},
)
_DINOV2 = replace(
    _VIT,
    block=replace(
        _VIT.block,
        attention_norm="norm1",
        mlp_norm="norm2",
        mlp_input="mlp.fc1",
        mlp_output="mlp.fc2",
        attention_scale="layer_scale1.lambda1",
        mlp_scale="layer_scale2.lambda1",
    ),
    config=_BASE | {"patch_size": 14},
    preprocessor=_CROPPED | IMAGENET,
)
_CLIP = Family(
    block=BlockNames(
        prefix="encoder.layers.{}.",
        attention_norm="layer_norm1",
        projections=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
        attention_output="self_attn.out_proj",
        mlp_norm="layer_norm2",
        mlp_input="mlp.fc1",
        mlp_output="mlp.fc2",
    ),
    patch_projection="embeddings.patch_embedding",
    positions="embeddings.position_embedding.weight",
    class_token="embeddings.class_embedding",
    first_norm="pre_layrnorm",  # spelled as in the checkpoints
    final_norm="post_layernorm",
    last_is_normalised=False,
    embedding_projection="visual_projection.weight",
    config=_BASE | {"patch_size": 32, "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5},
    preprocessor=_CROPPED
    | {"image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711]},
)
_SIGLIP = Family(
    block=_CLIP.block,
    patch_projection=_CLIP.patch_projection,
    positions=_CLIP.positions,
    class_token=None,
    final_norm="post_layernorm",
    pooling_head="head.",
    config=_BASE | {"hidden_act": "gelu_pytorch_tanh"},
    preprocessor={"resample": 3},
)
_NAFLEX = replace(
    _SIGLIP,
    config={**_SIGLIP.config, "num_patches": 256},
    preprocessor={"max_num_patches": 256, "patch_size": 16},
    interpolation="antialiased bilinear",
)

# By the `model_type` of config.json. SigLIP 2's checkpoints of a fixed size have the type `siglip`.
FAMILIES = {
    "vit": _VIT,
    "dinov2": _DINOV2,
    "dinov2_with_registers": replace(
        _DINOV2, config=_BASE, registers="embeddings.register_tokens", interpolation="antialiased bicubic"
    ),
    "clip": _CLIP,
    "clip_vision_model": _CLIP,
    "siglip": _SIGLIP,
    "siglip_vision_model": _SIGLIP,
    "siglip2": _NAFLEX,
    "siglip2_vision_model": _NAFLEX,
}


@dataclass(frozen=True)
class Architecture:
    """One member of a family. Its position embeddings were trained on a grid of `trained_grid`² patches."""

    family: Family
    depth: int
    width: int
    heads: int
    patch: int
    trained_grid: int
    activation: str
    epsilon: float
    gated: bool  # SwiGLU
    has_projection_bias: bool
    has_pooling_head: bool


@dataclass(frozen=True)
class Outputs:
    """What a graph returns: the `layers` with these numbers, and the `embedding`, which comes with the last layer."""

    layers: tuple[int, ...]
    embedding: bool


def architecture_of(checkpoint: Checkpoint) -> Architecture | None:
    """What a checkpoint's config.json describes, or None for a network that only Transformers can run."""
    config = checkpoint.config
    family = FAMILIES.get(str(config.get("model_type")))
    if family is None:
        return None
    vision = {**family.config, **(config.get("vision_config") or config)}
    patch = vision["patch_size"]
    if not isinstance(patch, int) or not isinstance(vision["image_size"], int):
        return None
    for key in ("num_hidden_layers", "hidden_size", "num_attention_heads", "patch_size"):
        if not isinstance(vision[key], int) or vision[key] < 1:
            raise DataError(f"{checkpoint.name}: `{key}` in its config.json is no positive integer; save it again")
    gated = bool(vision.get("use_swiglu_ffn"))
    if gated:
        family = replace(family, block=replace(family.block, mlp_input="mlp.weights_in", mlp_output="mlp.weights_out"))
    return Architecture(
        family,
        depth=vision["num_hidden_layers"],
        width=vision["hidden_size"],
        heads=vision["num_attention_heads"],
        patch=patch,
        trained_grid=round(vision["num_patches"] ** 0.5) if "num_patches" in vision else vision["image_size"] // patch,
        activation=vision["hidden_act"],
        epsilon=float(vision["layer_norm_eps"]),
        gated=gated,
        has_projection_bias=vision.get("qkv_bias", True),
        has_pooling_head=family.pooling_head is not None and vision.get("vision_use_head", True),
    )
