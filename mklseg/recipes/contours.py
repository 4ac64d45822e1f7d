"""Trains the contour network on the training part of BSDS500. It needs PyTorch; running the network does not."""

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
_SIDE, _BATCH = 128, 8


def _target(boundaries: list[np.ndarray]) -> Image.Image:
    near = [np.exp(-(distance_transform_edt(~drawn) ** 2) / (2 * 1.6**2)) for drawn in boundaries]
    return Image.fromarray(np.mean(near, 0, np.float32))


def _view(image: Image.Image, target: Image.Image, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random square, scaled, turned, mirrored and recoloured; its target is −1 outside the image."""
    angle = rng.uniform(-np.pi, np.pi) if rng.random() < 0.25 else rng.normal(0, 0.15)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * (rng.choice([-1, 1]), 1)
    turn *= np.exp(rng.uniform(-0.3, 0.6))
    centre = rng.uniform(_SIDE / 2.5, np.array(image.size) - _SIDE / 2.5)
    affine = np.column_stack([turn, centre - turn @ (_SIDE / 2, _SIDE / 2)]).ravel().tolist()
    x, y = (
        np.asarray(
            part.transform((_SIDE, _SIDE), Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR, fillcolor=fill)
        )
        for part, fill in ((image, (115, 115, 115)), (target, -1))
    )
    planes = colour_planes(x * np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.06, 3)).astype(np.float32) / 255)
    planes[..., 1:] *= rng.choice([0, 1, -1], p=[0.04, 0.8, 0.16]) * np.exp(rng.normal(0, 0.2))
    return planes, y


def _folded(layer: nn.Sequential) -> tuple[np.ndarray, np.ndarray]:
    convolution = nn.utils.fuse_conv_bn_eval(layer[0], layer[1]) if len(layer) > 1 else layer[0]
    taps = convolution.weight.detach().permute(2, 3, 1, 0).numpy()
    return taps.reshape(3, -1, taps.shape[-1]), convolution.bias.detach().numpy()


@click.command(cls=Command)
@click.argument("bsds", type=click.Path(exists=True, path_type=Path))
@click.option("--steps", default=16_000, type=click.IntRange(20), show_default=True)
@click.option("--half", is_flag=True, help="Compute in bfloat16, which is faster on processors that have it.")
@options.seed
@options.threads
@click.option("-o", "--output", default=str(CONTOURS), help="[default: the shipped model]")
def main(bsds: Path, steps: int, half: bool, seed: int, output: str) -> None:
    """Train on BSDS/images/train and BSDS/groundTruth/train."""
    paths, rng = find_images(str(bsds / "images/train")), np.random.default_rng(seed)
    pairs = [(as_image(p), _target(read_truth(bsds / "groundTruth/train", n).boundaries)) for n, p in paths.items()]
    torch.manual_seed(seed)
    layers = nn.ModuleList(
        [
            nn.Sequential(nn.Conv2d(a, b, 3, padding=1, bias=False), nn.BatchNorm2d(b), nn.ReLU(True))
            for a, b in WIDTHS[:-1]
        ]
    )
    layers.append(nn.Sequential(nn.Conv2d(*WIDTHS[-1], 3, padding=1))).to(memory_format=torch.channels_last)
    nn.init.constant_(layers[-1][0].bias, -3)
    optimiser = torch.optim.AdamW(layers.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, steps, pct_start=0.1, anneal_strategy="linear")
    recent = []
    for step in range(1, steps + 1):
        views = [_view(*pairs[int(k)], rng) for k in rng.integers(len(pairs), size=_BATCH)]
        x, y = (torch.from_numpy(np.stack(part)) for part in zip(*views, strict=True))
        blocks = nn.functional.pixel_unshuffle(x.permute(0, 3, 1, 2), 2).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", enabled=half):
            blocks = forward(blocks, lambda k, x: layers[k](x), nn.MaxPool2d(2), nn.Upsample(scale_factor=2))
        logits = nn.functional.pixel_shuffle(blocks.float(), 2)[:, 0]
        loss = nn.functional.binary_cross_entropy_with_logits(logits, y.clamp(min=0), (y >= 0).float())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        recent.append(loss.item())
        if step % (steps // 20) == 0:
            note(f"step {step}: loss {np.mean(recent[-steps // 20 :]):.4f}")
    with write_archive(output, "contours", {"credit": CREDIT, "steps": steps, "seed": seed}) as writer:
        writer.add_mapping("seen", {check_image(path).hash: name for name, path in paths.items()})
        for k, (taps, bias) in enumerate(map(_folded, layers.eval())):
            writer.update({f"taps/{k}": taps.astype(np.float16), f"bias/{k}": bias})


if __name__ == "__main__":
    main()
