"""dlib's structural HOG detector, for a Python that has dlib: `python dlib_detector.py IMAGES TRAIN TEST C OUTPUT`.

Its window has one shape, so each class's boxes are first given their median shape at their own area. Images are
enlarged until the smallest object fills the window. It prints the seconds that training took.
"""

import csv
import sys
import time

import dlib
import numpy as np
from PIL import Image

_WINDOW = 80
_PAD = 24  # lets windows overhang


def _rows(name):
    with open(name) as file:
        return list(csv.DictReader((line for line in file if line[0] != "#"), delimiter="\t"))


def _pixels(folder, name, scale):
    image = Image.open(f"{folder}/{name}").convert("RGB")
    image = image.resize((round(scale * image.width), round(scale * image.height)))
    return np.pad(np.asarray(image), ((_PAD, _PAD), (_PAD, _PAD), (0, 0)), "edge")


def main(folder, train, test, cost, output):
    rows, seconds, found = _rows(train), 0.0, []
    names, tested = (sorted({row["id"] for row in part}) for part in (rows, _rows(test)))
    for label in sorted({row["label"] for row in rows} - {""}):
        own = [row for row in rows if row["label"] == label]
        boxes = np.array([[row[key] for key in ("x0", "y0", "x1", "y1")] for row in own], float)
        sides, centres = boxes[:, 2:] - boxes[:, :2], (boxes[:, 2:] + boxes[:, :2]) / 2
        sizes, aspect = np.sqrt(sides.prod(1)), np.median(sides[:, 0] / sides[:, 1]) ** 0.5
        scale, halves = 1.1 * _WINDOW / sizes.min(), sizes[:, None] * (aspect, 1 / aspect) / 2
        corners = np.rint(np.hstack([centres - halves, centres + halves]) * scale + _PAD).astype(int).tolist()
        start, options = time.process_time(), dlib.simple_object_detector_training_options()
        options.C, options.num_threads, options.add_left_right_image_flips = float(cost), 1, True
        truths = [[dlib.rectangle(*c) for c, row in zip(corners, own, strict=True) if row["id"] == n] for n in names]
        detector = dlib.train_simple_object_detector([_pixels(folder, n, scale) for n in names], truths, options)
        seconds += time.process_time() - start
        detector.save(output)  # only the class that loads it gives scores
        detector = dlib.fhog_object_detector(output)
        for name in tested:
            for box, score, _ in list(zip(*detector.run(_pixels(folder, name, scale), 0, -2), strict=True))[:10]:
                place = (np.array([box.left(), box.top(), box.right(), box.bottom()]) - _PAD) / scale
                found.append([name, label, *place, score])
    with open(output, "w") as file:
        header = ["id", "label", "x0", "y0", "x1", "y1", "score"]
        csv.writer(file, delimiter="\t").writerows([header, *found, *([name] for name in tested)])
    print(seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
