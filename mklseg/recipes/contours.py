"""Trains the contour network on the training part of BSDS500. It needs PyTorch; running the network does not."""

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
import torch
from PIL import Image
from scipy.ndimage import distance_transform_edt
from torch import nn

from mklseg.cli import Command, options
from mklseg.files.archive import write_archive
from mklseg.files.images.decoding import check_image
from mklseg.files.images.finding import find_images
from mklseg.files.images.loading import as_image
from mklseg.files.segmentations import CONTOURS, read_truth
from mklseg.grouping.contours import WIDTHS, colour_planes, forward
from mklseg.support.messages import note

CREDIT = "Trained on the 200 training images of BSDS500 (Arbeláez, Maire, Fowlkes, Malik 2011)."
Pair = tuple[Image.Image, Image.Image]  # an image and its target
_SIDE = 128
_BATCH = 8
_SPREAD = 1.6  # σ of a drawn boundary, in pixels
_REPORTS = 20


def _target(boundaries: list[np.ndarray]) -> Image.Image:
    """The share of people who drew a boundary near each pixel."""
    near = [np.exp(-(distance_transform_edt(~drawn) ** 2) / (2 * _SPREAD**2)) for drawn in boundaries]
    return Image.fromarray(np.mean(near, 0, np.float32))


def _random_square(size: tuple[int, int], rng: np.random.Generator) -> list[float]:
    """The affine map from a square into an image: turned, perhaps mirrored, and scaled."""
    angle = rng.uniform(-np.pi, np.pi) if rng.random() < 0.25 else rng.normal(0, 0.15)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    mirror = (rng.choice([-1, 1]), 1)
    linear = rotation * mirror * np.exp(rng.uniform(-0.3, 0.6))
    centre = rng.uniform(_SIDE / 2.5, np.array(size) - _SIDE / 2.5)
    return np.column_stack([linear, centre - linear @ (_SIDE / 2, _SIDE / 2)]).ravel().tolist()


def _view(pair: Pair, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random, recoloured square, (side, side, 3), and its target, which is −1 outside the image."""
    image, target = pair
    transform = ((_SIDE, _SIDE), Image.Transform.AFFINE, _random_square(image.size, rng), Image.Resampling.BILINEAR)
    pixels = np.asarray(image.transform(*transform, fillcolor=(115, 115, 115)))
    gains = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.06, 3)).astype(np.float32)
    planes = colour_planes(pixels * gains / 255)
    saturation = rng.choice([0, 1, -1], p=[0.04, 0.8, 0.16]) * np.exp(rng.normal(0, 0.2))
    planes[..., 1:] *= saturation
    return planes, np.asarray(target.transform(*transform, fillcolor=-1))


def _network() -> nn.ModuleList:
    layers = nn.ModuleList()
    for inputs, outputs in WIDTHS[:-1]:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        layers.append(nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)))
    last = nn.Conv2d(*WIDTHS[-1], 3, padding=1)
    nn.init.constant_(last.bias, -3)  # boundaries are rare
    layers.append(nn.Sequential(last))
    return layers.to(memory_format=torch.channels_last)


def _loss(layers: nn.ModuleList, views: Sequence[tuple[np.ndarray, np.ndarray]], half: bool) -> torch.Tensor:
    planes = torch.from_numpy(np.stack([view[0] for view in views]))
    targets = torch.from_numpy(np.stack([view[1] for view in views]))
    blocks = nn.functional.pixel_unshuffle(planes.permute(0, 3, 1, 2), 2).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cpu", enabled=half):
        blocks = forward(blocks, lambda k, x: layers[k](x), nn.MaxPool2d(2), nn.Upsample(scale_factor=2))
    logits = nn.functional.pixel_shuffle(blocks.float(), 2)[:, 0]
    return nn.functional.binary_cross_entropy_with_logits(logits, targets.clamp(min=0), (targets >= 0).float())


def _train(pairs: Sequence[Pair], steps: int, half: bool, seed: int) -> nn.ModuleList:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    layers = _network()
    optimiser = torch.optim.AdamW(layers.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, steps, pct_start=0.1, anneal_strategy="linear")
    recent = []
    for step in range(1, steps + 1):
        loss = _loss(layers, [_view(pairs[k], rng) for k in rng.integers(len(pairs), size=_BATCH).tolist()], half)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        recent.append(loss.item())
        if step % (steps // _REPORTS) == 0:
            note(f"step {step}: loss {np.mean(recent):.4f}")
            recent.clear()
    return layers.eval()


def _folded(layer: nn.Sequential) -> tuple[np.ndarray, np.ndarray]:
    """A layer's taps and bias as `grouping.contours` takes them, with its normalisation folded in."""
    convolution = nn.utils.fuse_conv_bn_eval(layer[0], layer[1]) if len(layer) > 1 else layer[0]
    taps = convolution.weight.detach().permute(2, 3, 1, 0).numpy()
    return taps.reshape(3, -1, taps.shape[-1]), convolution.bias.detach().numpy()


@click.command(cls=Command)
@click.argument("bsds", type=click.Path(exists=True, path_type=Path))
@click.option("--steps", default=16_000, type=click.IntRange(_REPORTS), show_default=True)
@click.option("--half", is_flag=True, help="Compute in bfloat16, which is faster on processors that have it.")
@options.seed
@options.threads
@click.option("-o", "--output", default=str(CONTOURS), help="[default: the shipped model]")
def main(bsds: Path, steps: int, half: bool, seed: int, output: str) -> None:
    """Train on BSDS/images/train and BSDS/groundTruth/train."""
    paths = find_images(str(bsds / "images/train"))
    truth = bsds / "groundTruth/train"
    pairs = [(as_image(path), _target(read_truth(truth, name).boundaries)) for name, path in paths.items()]
    layers = _train(pairs, steps, half, seed)
    with write_archive(output, "contours", {"credit": CREDIT, "steps": steps, "seed": seed}) as writer:
        writer.add_mapping("seen", {check_image(path).hash: name for name, path in paths.items()})
        for k, layer in enumerate(layers):
            taps, bias = _folded(layer)
            writer.update({f"taps/{k}": taps.astype(np.float16), f"bias/{k}": bias})


if __name__ == "__main__":
    main()
