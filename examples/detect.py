"""Exports a pretrained DETR with its post-processing, serves it, and draws a photograph's boxes.

It needs a running server, and: pip install torch timm transformers onnx scikit-image
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image, ImageDraw, ImageOps
from torch import Tensor, nn
from transformers import DetrForObjectDetection

import convd


class Detector(nn.Module):
    """Gives the scores, the classes and the corners of the boxes that DETR is sure of."""

    def __init__(self, name: str, threshold: float) -> None:
        super().__init__()
        self.detr = DetrForObjectDetection.from_pretrained(name)
        self.threshold = threshold

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        found = self.detr(image)
        scores, classes = found.logits[0].softmax(-1)[:, :-1].max(-1)  # The last is "no object".
        centers, sizes = found.pred_boxes[0].split(2, -1)
        corners = torch.cat([centers - sizes / 2, centers + sizes / 2], -1)
        sure = scores > self.threshold
        return scores[sure], classes[sure], corners[sure]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="by default, one of a cup of coffee")
    parser.add_argument("--output", type=Path, default=Path("detections.png"))
    parser.add_argument("--model", default="facebook/detr-resnet-50", help="a name or a folder")
    parser.add_argument("--threshold", type=float, default=0.9)
    parser.add_argument("--server", default="127.0.0.1:50051")
    args = parser.parse_args()

    photo = Image.open(args.photo) if args.photo else Image.fromarray(skimage.data.coffee())
    photo = ImageOps.exif_transpose(photo).convert("RGB")
    pixels = np.asarray(ImageOps.contain(photo, (800, 800)))[np.newaxis]  # uint8, NHWC
    detector = Detector(args.model, args.threshold).eval()

    with tempfile.TemporaryDirectory() as folder, convd.Client(args.server) as client:
        path = Path(folder) / "detr.onnx"
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                *(detector, (torch.zeros(1, 3, 256, 320),), path),
                input_names=["image"],
                output_names=["scores", "classes", "corners"],
                dynamic_axes={"image": {2: "height", 3: "width"}},
                dynamo=False,
            )
        image = convd.Image(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
        found = client.load_onnx(path, name="detr", image=image).run(pixels)

    draw = ImageDraw.Draw(photo)
    for score, index, corners in zip(*found.values(), strict=True):
        box = (corners * np.tile(photo.size, 2)).round().tolist()
        label = f"{detector.detr.config.id2label[int(index)]} {score:.0%}"
        draw.rectangle(box, outline="lime", width=3)
        draw.text((max(box[0], 0) + 5, max(box[1], 0) + 4), label, fill="lime", font_size=18)
        print(f"{label:20} {box}")
    photo.save(args.output)
    print(f"{len(found['scores'])} boxes are drawn in {args.output}.")


if __name__ == "__main__":
    main()
