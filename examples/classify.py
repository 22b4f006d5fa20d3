"""Exports a pretrained network to ONNX, serves it, and classifies a photograph.

It needs a running server, and: pip install timm onnxscript onnxruntime scikit-image
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import skimage.data
import timm
import torch
from PIL import Image, ImageOps

import convd


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="by default, one of a cat")
    parser.add_argument("--model", default="resnet18.a1_in1k", help="an ImageNet model of timm's")
    parser.add_argument("--server", default="127.0.0.1:50051")
    args = parser.parse_args()

    network = timm.create_model(args.model, pretrained=True).eval()
    config = network.pretrained_cfg
    photo = Image.open(args.photo) if args.photo else Image.fromarray(skimage.data.chelsea())
    photo = ImageOps.fit(ImageOps.exif_transpose(photo).convert("RGB"), config["input_size"][1:])
    pixels = np.asarray(photo)[np.newaxis]  # uint8, NHWC

    with tempfile.TemporaryDirectory() as folder, convd.Client(args.server) as client:
        path = Path(folder) / "model.onnx"
        torch.onnx.export(
            *(network, (torch.zeros(2, *config["input_size"]),), path),
            input_names=["input"],
            dynamic_shapes=({0: "batch"},),
            # onnxscript 0.5 mixes up the folded biases of layers that share an input.
            optimize=False,
            verbose=False,
        )
        image = convd.Image(mean=config["mean"], std=config["std"])
        logits = client.load_onnx(path, name=args.model, image=image)(pixels)[0]

        x = np.moveaxis((pixels / 255 - config["mean"]) / config["std"], 3, 1).astype(np.float32)
        expected = onnxruntime.InferenceSession(path).run(None, {"input": x})[0][0]

    shares = np.exp(logits - logits.max())
    labels = timm.data.ImageNetInfo()
    for index in np.argsort(-logits)[:5]:
        print(f"{shares[index] / shares.sum():6.1%}  {labels.index_to_description(index)}")
    error = np.linalg.norm(logits - expected) / np.linalg.norm(expected)
    print(f"The logits differ from ONNX Runtime's by {error:.1e}.")
    print(f"The server keeps the model: try `convd explain {args.model}`.")


if __name__ == "__main__":
    main()
