"""Turns a vision transformer's checkpoint into an ONNX graph, in eight bits or in float32.

The graph's inputs are `patches`, (1, count, patch·patch·3), and the matrices `down`, (rows, trained grid), and
`across`, (columns, trained grid), that resize its position embeddings. Its outputs are the tokens of the wanted
layers, named by their numbers, and the `embedding` if it is wanted.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from mklseg.features.networks.checkpoints import Checkpoint
from mklseg.features.networks.families import Architecture, Outputs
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
_ACTIVATION_FLOOR = 0.28  # no activation goes below minus this
_LEVELS_BELOW_ZERO = 32  # of the 256, for an activation's output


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
        """For an activation's output, in which a few tokens dwarf the rest: each token gets its own scale."""
        if not self.quantised:
            return self.exact_linear(value, affine)
        graph = self.graph
        signed = self.architecture.gated
        zero = np.uint8(128 if signed else _LEVELS_BELOW_ZERO)
        peaks = graph.node("ReduceMax", graph.node("Abs", value) if signed else value, np.array([-1], np.int64))
        least = 1e-12 if signed else _ACTIVATION_FLOOR / _LEVELS_BELOW_ZERO
        scales = graph.node("Max", graph.node("Mul", peaks, np.float32(1 / (255 - zero))), np.float32(least))
        row_scales = graph.reshaped(scales, -1)
        zeros = graph.node("Expand", zero, graph.node("Shape", row_scales))
        levels = graph.node("QuantizeLinear", value, row_scales, zeros, axis=1)
        weight, weight_scales = _eight_bits(affine.weight)
        product = graph.fused("MatMulIntegerToFloat", levels, weight, np.float32(1), weight_scales, zero)
        return graph.node("Add", graph.node("Mul", product, scales), affine.bias)

    def layer_norm(self, tokens: str, name: str) -> str:
        gain, offset = self.tensors.norm(name)
        return self.graph.node("LayerNormalization", tokens, gain, offset, epsilon=self.architecture.epsilon)

    def normalised_linear(self, tokens: str, norm: str, affine: Affine) -> str:
        """A layer norm and a linear layer on rotated tokens. The norm's gain and offset move into the weights."""
        ones = np.ones(self.architecture.width)
        standard = self.graph.node("LayerNormalization", tokens, ones, epsilon=self.architecture.epsilon)
        return self.linear(standard, affine.after_scaling(*self.tensors.norm(norm)).after(self.rotation.T))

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

    def unrotated(self, tokens: str) -> str:
        return self.graph.node("MatMul", tokens, self.rotation.T)

    def build(self, outputs: Outputs) -> None:
        last = self.architecture.depth
        tokens = self.first_tokens()
        # Where the class token is all that the last block is wanted for, its patches are not computed.
        skips_patches = last not in outputs.layers and self.family.class_token is not None
        for number in range(1, (last if outputs.embedding else max(outputs.layers)) + 1):
            tokens = self.block(tokens, number - 1, token_only=skips_patches and number == last)
            if number in outputs.layers and number < last:
                self.graph.output(str(number), self.unrotated(tokens))
        if outputs.embedding:
            tokens = self.unrotated(tokens)
            normalised = self.layer_norm(tokens, self.family.final_norm)
            self.graph.output("embedding", self.embedding(normalised))
            if last in outputs.layers:
                self.graph.output(str(last), normalised if self.family.last_is_normalised else tokens)


def write_graph(
    path: Path, checkpoint: Checkpoint, architecture: Architecture, outputs: Outputs, quantised: bool
) -> None:
    """Write the graph that computes these outputs to `path`, and its weights beside it."""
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
            _Builder(graph, tensors, architecture, quantised).build(outputs)
        except DataError:
            raise
        except ValueError:
            raise tensors.mismatch("their shapes differ") from None
