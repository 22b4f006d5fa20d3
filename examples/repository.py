"""Writes a Triton model repository with a pretrained ResNet-18, and a photograph to classify.

It needs: pip install timm onnxscript scikit-image
"""

import argparse
from pathlib import Path

import skimage.data
import timm
import torch
from PIL import Image, ImageOps
from torchvision import transforms

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CONFIG = f"""\
max_batch_size: 32
output {{ name: "logits" data_type: TYPE_FP32 dims: 1000 label_filename: "labels.txt" }}
parameters {{ key: "image_mean" value {{ string_value: "{MEAN}" }} }}
parameters {{ key: "image_std" value {{ string_value: "{STD}" }} }}
parameters {{ key: "image_resize" value {{ string_value: "256" }} }}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path, help="the folder to write")
    parser.add_argument("photo", type=Path, help="a JPEG; one of a cat is written if there is none")
    args = parser.parse_args()

    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    labels = timm.data.ImageNetInfo().label_descriptions()
    folder = args.repository / "resnet18"
    (folder / "1").mkdir(parents=True, exist_ok=True)
    (folder / "config.pbtxt").write_text(CONFIG)
    (folder / "labels.txt").write_text("\n".join(labels) + "\n")
    torch.onnx.export(
        *(network, (torch.zeros(2, 3, 224, 224),), folder / "1/model.onnx"),
        input_names=["input"],
        output_names=["logits"],
        dynamic_shapes=({0: "batch"},),
        # onnxscript 0.5 mixes up the folded biases of layers that share an input.
        optimize=False,
        verbose=False,
    )

    if not args.photo.exists():
        Image.fromarray(skimage.data.chelsea()).save(args.photo, quality=90)
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    x = transforms.Compose([*steps, transforms.Normalize(MEAN, STD)])(
        ImageOps.exif_transpose(Image.open(args.photo)).convert("RGB")
    )
    with torch.no_grad():
        best = network(x[None])[0].topk(5)
    print(f"For comparison, PyTorch with torchvision's preprocessing says of {args.photo}:")
    for value, index in zip(best.values.tolist(), best.indices.tolist(), strict=True):
        print(f"{value:10.6f}  {index:3}  {labels[index]}")


if __name__ == "__main__":
    main()
