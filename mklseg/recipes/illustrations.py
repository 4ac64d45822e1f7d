"""The manual's pictures. Each is put together from the files that its page's commands leave in a folder."""

import json
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFont, ImageOps

_WIDTH = 840
_GAP = 6
_CAPTION_HEIGHT = 24
_WINDOW = (1000, 1600)
_CHROMIUM = "chromium --headless --hide-scrollbars --no-first-run --disable-background-networking"

Drawing = Callable[[Path], Image.Image]


def _row(panels: Mapping[str, Image.Image]) -> Image.Image:
    """Pictures side by side at one width, each under its caption."""
    step = (_WIDTH + _GAP) // len(panels)
    width = step - _GAP
    heights = [round(panel.height * width / panel.width) for panel in panels.values()]
    row = Image.new("RGB", (_WIDTH, _CAPTION_HEIGHT + max(heights)), "white")
    for place, (caption, panel) in enumerate(panels.items()):
        resized = panel.convert("RGB").resize((width, heights[place]), Image.Resampling.LANCZOS)
        row.paste(resized, (place * step, _CAPTION_HEIGHT))
        ImageDraw.Draw(row).text((place * step + 2, 3), caption, "black", ImageFont.load_default(15))
    return row


def _files(captions: Mapping[str, str]) -> Drawing:
    """A row of the files that `captions` names."""
    return lambda folder: _row({caption: Image.open(folder / name) for name, caption in captions.items()})


def _land(folder: Path) -> Image.Image:
    panels = {}
    for kind in sorted((folder / "land/images").iterdir()):
        tiles = [ImageOps.expand(Image.open(path), 1, "white") for path in sorted(kind.glob(f"{kind.name}-*"))[:4]]
        side = tiles[0].width
        panels[kind.name] = Image.new("RGB", (2 * side, 2 * side))
        for place, tile in enumerate(tiles):
            panels[kind.name].paste(tile, (place % 2 * side, place // 2 * side))
    return _row(panels)


def _cracks(folder: Path) -> Image.Image:
    strokes = Image.open(folder / "cracks/strokes/1.png")
    scribbled = Image.open(folder / "cracks/images/1.png").copy()
    scribbled.paste(strokes.convert("RGB"), mask=Image.fromarray(np.asarray(strokes) > 0))
    return _row(
        {
            "strokes on picture 1": scribbled,
            "picture 4, which has none": Image.open(folder / "cracks/images/4.png"),
            "labelled/4.overlay.png": Image.open(folder / "labelled/4.overlay.png"),
        }
    )


def _report(name: str, sections: Sequence[str], header: bool = False) -> Drawing:
    """A browser's view of the sections of a report whose headings start with one of `sections`."""
    script = f"""<script>
    document.querySelector("header").hidden = {json.dumps(not header)};
    for (const section of document.querySelectorAll("section"))
        if (!{json.dumps(sections)}.some(start => section.querySelector("h2").textContent.startsWith(start)))
            section.remove();
    </script>"""

    def draw(folder: Path) -> Image.Image:
        page = folder / "excerpt.html"
        report = (folder / name).read_text(encoding="utf-8")
        page.write_text(report.replace(f"{folder}{os.sep}", "") + script, encoding="utf-8")
        command = [*_CHROMIUM.split(), "--user-data-dir=profile", "--window-size={},{}".format(*_WINDOW)]
        if os.geteuid() == 0:
            command.append("--no-sandbox")  # Chromium will not start as root without it
        subprocess.run([*command, "--screenshot=page.png", page.as_uri()], cwd=folder, check=True, capture_output=True)
        view = Image.open(folder / "page.png").convert("RGB")
        content = ImageChops.difference(view, Image.new("RGB", view.size, view.getpixel((0, 0)))).getbbox()
        assert content is not None
        excerpt = view.crop((0, content[1] - 2 * _GAP, view.width, content[3] + 2 * _GAP))
        return ImageOps.contain(excerpt, (_WIDTH, _WIDTH), Image.Resampling.LANCZOS)

    return draw


ILLUSTRATIONS: dict[str, dict[str, Drawing]] = {
    "docs/examples/classify.md": {
        "land.jpg": _land,
        "report.jpg": _report("out/report.html", ["Suspected"], header=True),
    },
    "docs/examples/count.md": {
        "cells.jpg": _files({f"drawn/{number}.overlay.png": f"view {number}" for number in (7, 8, 9)}),
    },
    "docs/examples/scribbles.md": {"cracks.jpg": _cracks},
    "docs/evaluate.md": {"mistakes.jpg": _report("report.html", ["Confusion", "The most confident"])},
    "docs/detect.md": {
        "leaves.jpg": _files({f"drawn/{number}.overlay.png": f"{number}.png" for number in range(13, 17)}),
    },
    "docs/segment.md": {
        "pixels.jpg": _files(
            {
                "cells/images/7.png": "a test image",
                "labelled/7.overlay.png": "--draw overlay",
                "labelled/7.confidence.png": "--draw confidence",
            }
        ),
    },
    "docs/regions.md": {
        "hierarchy.jpg": _files(
            {
                "samples/coffee.png": "the photograph",
                "cuts/coffee.contours.png": "--draw contours",
                "cuts/coffee.overlay.png": "--draw overlay",
            }
        ),
    },
}
