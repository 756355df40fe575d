"""Label images with an exported model.

It needs onnxruntime, NumPy and Pillow, and neither skcl nor torch.
"""

import argparse
import json
import os

import numpy as np
from PIL import Image, ImageOps

LONGEST_SIDE = 8192  # pixels


def resize_like_torch(image: Image.Image, size: tuple[int, int], resample: int) -> np.ndarray:
    """Pillow's filter with its weights rounded to 16 bits: across, and then down."""
    pixels = np.asarray(image)
    for axis, new in ((1, size[0]), (0, size[1])):
        identity = Image.fromarray(np.eye(pixels.shape[axis], dtype=np.float32))
        weights = np.asarray(identity.resize((new, identity.height), resample), float)
        unit = 2 ** np.floor(np.log2(32767.5 / weights.max()))
        lines = [
            np.tensordot(pixels.take(w.nonzero()[0], axis), w[w != 0], (axis, 0))
            for w in np.rint(weights.T * unit) / unit
        ]
        pixels = np.floor(np.stack(lines, axis) + 0.5).clip(0, 255).astype(np.uint8)
    return pixels


class Classifier:
    def __init__(self, path: str) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before the import
        import onnxruntime

        self.session = onnxruntime.InferenceSession(path)
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.labels, self.resizing = (json.loads(metadata[key]) for key in ("labels", "resizing"))

    def pixels(self, image: Image.Image) -> np.ndarray:
        """Prepare an image as the graph's `resizing` says.

        It is resized to the width and height in `stretch_to`, or if that is null to `shorter_side`,
        with Pillow's filter `resample`. The middle is then cropped to `width` by `height`. A left
        or top margin that ends in a half is rounded "down" or to "even", by `margin_rounding`.

        `arithmetic` is "pillow" or "torch". Using Pillow's for both moves a probability by a few
        thousandths.
        """
        if max(image.size) > min(LONGEST_SIDE, 100 * min(image.size)):
            raise ValueError("the image is too large, or too long a strip")
        if image.mode.startswith(("I", "F")):
            raise ValueError("the image has more than 8 bits")
        rule, image = self.resizing, ImageOps.exif_transpose(image).convert("RGBA")
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
        size = rule["stretch_to"] or [
            n * rule["shorter_side"] // min(image.size) for n in image.size
        ]
        rounded = round if rule["margin_rounding"] == "even" else int
        left, top = rounded((size[0] - rule["width"]) / 2), rounded((size[1] - rule["height"]) / 2)
        resize = resize_like_torch if rule["arithmetic"] == "torch" else Image.Image.resize
        pixels = np.asarray(resize(image, tuple(size), Image.Resampling[rule["resample"]]))
        return pixels[top : top + rule["height"], left : left + rule["width"]]

    def outputs(self, image: Image.Image) -> dict[str, np.ndarray]:
        values = self.session.run(None, {"pixels": self.pixels(image)[None]})
        return {out.name: v[0] for out, v in zip(self.session.get_outputs(), values, strict=True)}

    def probabilities(self, image: Image.Image) -> np.ndarray:
        return self.outputs(image)["probabilities"]

    def answer(self, image: Image.Image) -> dict[str, object]:
        others = self.outputs(image)  # also sure and familiarity, if the graph has them
        probabilities = others.pop("probabilities")
        if "answer" in others and others["answer"].ndim == 1:  # a 1 or 0 for each tag
            tags = [self.labels[at] for at in others.pop("answer").nonzero()[0]]
            by_tag = dict(zip(self.labels, probabilities.tolist(), strict=True))
            rest = {name: value.item() for name, value in others.items()}
            return {"labels": tags, "probabilities": by_tag} | rest
        column = int(others.pop("answer", probabilities.argmax()))  # under a limit on misses
        best = {"label": self.labels[column], "confidence": float(probabilities[column])}
        if len(self.labels) == 1:  # then the probability is always 1
            best["confidence"] = float(others["familiarity"]) if "familiarity" in others else None
        return best | {name: value.item() for name, value in others.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a file from skcl export")
    parser.add_argument("images", nargs="+")
    args = parser.parse_args()
    classifier = Classifier(args.model)
    for path in args.images:
        with Image.open(path) as image:
            print(json.dumps({"path": path} | classifier.answer(image)))
