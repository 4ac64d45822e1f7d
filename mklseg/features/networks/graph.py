"""Turns a vision transformer's checkpoint into an ONNX graph, in eight bits or in float32.

The graph's inputs are `patches`, (1, count, patch·patch·3), and the matrices `down`, (rows, trained grid), and
`across`, (columns, trained grid), that resize its position embeddings. Its outputs are the tokens after each block,
named by their number and still rotated; a graph of all blocks also gives `last` and `embedding`, which are not.
"""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mklseg.features.networks.checkpoints import Checkpoint
from mklseg.features.networks.families import Architecture, Extent
from mklseg.features.networks.rotation import rotation
from mklseg.features.networks.tensors import Affine, Tensors
from mklseg.features.networks.writer import GraphWriter, Operand, write_onnx
from mklseg.support.errors import DataError

_ACTIVATIONS: dict[str, Callable[[GraphWriter, str], str]] = {
    "gelu": lambda graph, value: graph.fused("Gelu", value),
    "gelu_new": lambda graph, value: graph.fused("FastGelu", value),
    "gelu_fast": lambda graph, value: graph.fused("FastGelu", value),
    "gelu_pytorch_tanh": lambda graph, value: graph.fused("FastGelu", value),
    "quick_gelu": lambda graph, value: graph.fused("QuickGelu", value, alpha=1.702),
    "silu": lambda graph, value: graph.fused("QuickGelu", value, alpha=1.0),
    "relu": lambda graph, value: graph.node("Relu", value),
}
# A norm with large gains is making up for a few huge channels, which it mutes, and which would drown the rest.
_LARGE_GAIN = 2.5
_DAMPED = 16
_MIXED = 32  # channels of an activation's output that are rotated together


def _eight_bits(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Signed bytes, and the scale of each column."""
    scales = np.abs(weight).max(0) / 127 + 1e-30
    return np.rint(weight / scales).astype(np.int8), scales


class _Builder:
    """Adds a transformer's parts to a graph. Tokens are (1, count, width)."""

    def __init__(self, graph: GraphWriter, tensors: Tensors, architecture: Architecture, quantised: bool) -> None:
        self.graph = graph
        self.tensors = tensors
        self.architecture = architecture
        self.family = architecture.family
        self.quantised = quantised
        self.rotation = rotation(architecture.width)

    def exact_linear(self, value: str, affine: Affine) -> str:
        return self.graph.node("Add", self.graph.node("MatMul", value, affine.weight), affine.bias)

    def linear(self, value: str, affine: Affine) -> str:
        """For rotated values, which are even enough for one scale an image."""
        if not self.quantised:
            return self.exact_linear(value, affine)
        return self.graph.fused("DynamicQuantizeMatMul", value, *_eight_bits(affine.weight), "", affine.bias)

    def linear_by_token(self, value: str, affine: Affine) -> str:
        """For an activation's output, which no weights can rotate, and in which a few tokens dwarf the rest.

        It is rotated in small groups of channels, which is cheap, and each token gets its own scale.
        """
        if not self.quantised:
            return self.exact_linear(value, affine)
        graph = self.graph
        width = len(affine.weight)
        mixing = rotation(math.gcd(width, _MIXED))
        mixed = graph.node("MatMul", graph.reshaped(value, -1, len(mixing)), mixing)
        value = graph.reshaped(mixed, 1, -1, width)
        unmixed = (mixing.T @ affine.weight.reshape(-1, len(mixing), len(affine.bias))).reshape(width, -1)
        zero = np.uint8(128)
        peaks = graph.node("ReduceMax", graph.node("Abs", value), np.array([-1], np.int64))
        scales = graph.node("Max", graph.node("Mul", peaks, np.float32(1 / 127)), np.float32(1e-12))
        row_scales = graph.reshaped(scales, -1)
        zeros = graph.node("Expand", zero, graph.node("Shape", row_scales))
        levels = graph.node("QuantizeLinear", value, row_scales, zeros, axis=1)
        weight, weight_scales = _eight_bits(unmixed)
        product = graph.fused("MatMulIntegerToFloat", levels, weight, np.float32(1), weight_scales, zero)
        return graph.node("Add", graph.node("Mul", product, scales), affine.bias)

    def layer_norm(self, tokens: str, name: str) -> str:
        gain, offset = self.tensors.norm(name)
        return self.graph.node("LayerNormalization", tokens, gain, offset, epsilon=self.architecture.epsilon)

    def damped(self, standard: str, affine: Affine) -> tuple[str, Affine]:
        """The same product, with the rotated values shrunk along the channels that the weights nearly ignore."""
        lengths = np.linalg.norm(affine.weight, axis=1)
        weakest = np.argsort(lengths, kind="stable")[:_DAMPED]
        factors = np.ones(len(lengths))
        factors[weakest] = np.clip(lengths[weakest] / np.median(lengths), 1 / 32, 1)
        directions = self.rotation[weakest]
        along = self.graph.node("MatMul", standard, directions.T)
        excess = self.graph.node("MatMul", along, (1 - factors[weakest, None]) * directions)
        return self.graph.node("Sub", standard, excess), Affine(affine.weight / factors[:, None], affine.bias)

    def normalised_linear(self, tokens: str, norm: str, affine: Affine) -> str:
        """A layer norm and a linear layer on rotated tokens. The norm's gain and offset move into the weights."""
        ones = np.ones(self.architecture.width)
        standard = self.graph.node("LayerNormalization", tokens, ones, epsilon=self.architecture.epsilon)
        gain, offset = self.tensors.norm(norm)
        affine = affine.after_scaling(gain, offset)
        if self.quantised and np.median(np.abs(gain)) > _LARGE_GAIN:
            standard, affine = self.damped(standard, affine)
        return self.linear(standard, affine.after(self.rotation.T))

    def residual_branch(self, prefix: str, name: str, scale: str | None) -> Affine:
        """A linear layer whose output is added to the rotated tokens."""
        affine = self.tensors.affine(prefix + name)
        if scale is not None:
            affine = affine.then_scaling(self.tensors[prefix + scale])
        return affine.then(self.rotation)

    def attend(self, query: Operand, key: str, value: str) -> str:
        return self.graph.fused("MultiHeadAttention", query, key, value, num_heads=self.architecture.heads)

    def class_token(self, tokens: str) -> str:
        return self.graph.node("Gather", tokens, np.array([0], np.int64), axis=1)

    def attention(self, tokens: str, prefix: str, token_only: bool) -> str:
        names = self.family.block
        heads = self.architecture.heads
        has_bias = self.architecture.has_projection_bias
        query, key, value = (self.tensors.affine(prefix + name, has_bias) for name in names.projections)
        within_heads = np.kron(np.eye(heads), rotation(self.architecture.width // heads))
        parts = (query, key, value.then(within_heads))
        joined = Affine(np.hstack([part.weight for part in parts]), np.hstack([part.bias for part in parts]))
        projected = self.normalised_linear(tokens, prefix + names.attention_norm, joined)
        queries, keys, values = self.graph.split(projected, 3)
        attended = self.attend(self.class_token(queries) if token_only else queries, keys, values)
        output = self.residual_branch(prefix, names.attention_output, names.attention_scale)
        return self.linear(attended, output.after(within_heads.T))

    def activate(self, value: str) -> str:
        if not self.architecture.gated:
            return _ACTIVATIONS[self.architecture.activation](self.graph, value)
        gate, signal = self.graph.split(value, 2)
        return self.graph.node("Mul", _ACTIVATIONS["silu"](self.graph, gate), signal)

    def mlp(self, tokens: str, prefix: str) -> str:
        names = self.family.block
        hidden = self.normalised_linear(tokens, prefix + names.mlp_norm, self.tensors.affine(prefix + names.mlp_input))
        output = self.residual_branch(prefix, names.mlp_output, names.mlp_scale)
        return self.linear_by_token(self.activate(hidden), output)

    def block(self, tokens: str, index: int, token_only: bool) -> str:
        prefix = self.family.block.prefix.format(index)
        attended = self.attention(tokens, prefix, token_only)
        tokens = self.graph.node("Add", self.class_token(tokens) if token_only else tokens, attended)
        return self.graph.node("Add", tokens, self.mlp(tokens, prefix))

    def resized_positions(self, table: np.ndarray) -> str:
        grid = self.architecture.trained_grid
        width = self.architecture.width
        rows = self.graph.node("MatMul", "down", table.reshape(grid, grid * width))
        positions = self.graph.node("MatMul", "across", self.graph.reshaped(rows, -1, grid, width))
        return self.graph.reshaped(positions, 1, -1, width)

    def first_tokens(self) -> str:
        """The class token and the registers, if there are any, then the patches; all rotated."""
        family = self.family
        width = self.architecture.width
        table = self.tensors[family.positions].reshape(-1, width)
        leading = []
        if family.class_token is not None:
            leading.append(self.tensors[family.class_token].reshape(1, width) + table[0])
            table = table[1:]
        if family.registers is not None:
            leading.append(self.tensors[family.registers].reshape(-1, width))
        projection = self.tensors.affine(family.patch_projection, has_bias=family.first_norm is None)
        if len(projection.weight) != 3 * self.architecture.patch**2:
            raise self.tensors.mismatch(f"they do not take RGB patches of {self.architecture.patch} pixels a side")
        # Without a norm in between, the rotation goes into the weights.
        early = self.rotation if family.first_norm is None else np.eye(width)
        patches = self.graph.node("MatMul", "patches", projection.weight @ early)
        tokens = self.graph.node("Add", patches, self.resized_positions((table + projection.bias) @ early))
        if leading:
            tokens = self.graph.node("Concat", np.vstack(leading)[None] @ early, tokens, axis=1)
        if family.first_norm is None:
            return tokens
        return self.graph.node("MatMul", self.layer_norm(tokens, family.first_norm), self.rotation)

    def pooled_by_attention(self, tokens: str, prefix: str) -> str:
        """SigLIP's head: a learned probe attends to the tokens, and passes through one more MLP."""
        tensors = self.tensors
        weights = np.split(tensors[f"{prefix}attention.in_proj_weight"], 3)
        biases = np.split(tensors[f"{prefix}attention.in_proj_bias"], 3)
        query, key, value = (Affine(weight.T, bias) for weight, bias in zip(weights, biases, strict=True))
        probe = tensors[f"{prefix}probe"] @ query.weight + query.bias
        attended = self.attend(probe, self.exact_linear(tokens, key), self.exact_linear(tokens, value))
        pooled = self.exact_linear(attended, tensors.affine(f"{prefix}attention.out_proj"))
        hidden = self.exact_linear(self.layer_norm(pooled, f"{prefix}layernorm"), tensors.affine(f"{prefix}mlp.fc1"))
        output = self.exact_linear(self.activate(hidden), tensors.affine(f"{prefix}mlp.fc2"))
        return self.graph.node("Add", pooled, output)

    def embedding(self, tokens: str) -> str:
        """The image's own embedding, from the tokens after the final norm."""
        family = self.family
        if family.pooling_head is not None and self.architecture.has_pooling_head:
            return self.pooled_by_attention(tokens, family.pooling_head)
        if family.class_token is None:
            return self.graph.node("ReduceMean", tokens, np.array([1], np.int64))
        token = self.class_token(tokens)
        if family.embedding_projection is None or family.embedding_projection not in self.tensors:
            return token
        return self.graph.node("MatMul", token, self.tensors[family.embedding_projection].T)

    def build(self, depth: int, token_only: bool) -> None:
        tokens = self.first_tokens()
        for index in range(depth):
            tokens = self.block(tokens, index, token_only and index == depth - 1)
            self.graph.output(str(index + 1), tokens)
        if depth == self.architecture.depth:
            tokens = self.graph.node("MatMul", tokens, self.rotation.T)
            normalised = self.layer_norm(tokens, self.family.final_norm)
            self.graph.output("last", normalised if self.family.last_is_normalised else tokens)
            self.graph.output("embedding", self.embedding(normalised))


def write_graph(
    path: Path, checkpoint: Checkpoint, architecture: Architecture, extent: Extent, quantised: bool
) -> None:
    """Write the graph of so much of the network to `path`, and its weights beside it."""
    if architecture.activation not in _ACTIVATIONS:
        raise DataError(f"{checkpoint.name}: its activation {architecture.activation!r} is unknown; export it to ONNX")
    family = architecture.family
    inputs: dict[str, list[int | str]] = {
        "patches": [1, "count", 3 * architecture.patch**2],
        "down": ["rows", architecture.trained_grid],
        "across": ["columns", architecture.trained_grid],
    }
    with Tensors(checkpoint, f"{family.patch_projection}.weight") as tensors, write_onnx(path, inputs) as graph:
        if f"{family.block.prefix.format(architecture.depth)}{family.block.mlp_norm}.weight" in tensors:
            raise tensors.mismatch(f"they have more than {architecture.depth} layers")
        try:
            _Builder(graph, tensors, architecture, quantised).build(extent.depth, extent.token_only)
        except DataError:
            raise
        except ValueError:
            raise tensors.mismatch("their shapes differ") from None
