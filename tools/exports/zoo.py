"""Networks as people export them, in small forms with random weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn
from torchvision.models import detection, optical_flow, segmentation

Shape = tuple[int, ...]
BOTH = ("torchscript", "dynamo")
BATCHES = ((2, 3, 64, 64), (3, 3, 64, 64))
SIZES = ((2, 3, 64, 64), (1, 3, 96, 128))
PHOTOS = ((1, 3, 96, 128), (1, 3, 160, 96))


@dataclass(frozen=True)
class Network:
    build: Callable[[], nn.Module] | None  # None for those of keras_zoo.py.
    # It is exported at the first, with the sizes in which they differ left free.
    shapes: tuple[Shape, Shape] = BATCHES
    exporters: tuple[str, ...] = BOTH
    # Its outputs are rows of detections, in any order, and zeros give it none.
    detects: bool = False
    quantized: tuple[str, ...] = ()  # The forms of ONNX Runtime's quantizer to try too.


class Wrapped(nn.Module):
    """A network with other steps around it."""

    def __init__(self, network: nn.Module, call: Callable[[Any, Tensor], Any]) -> None:
        super().__init__()
        self.network = network
        self.call = call

    def forward(self, x: Tensor) -> Any:
        return self.call(self.network, x)


def _calibrated(network: nn.Module, x: Tensor | None = None) -> nn.Module:
    """Gives each batch norm the scale of its input, as training would, but no shift."""

    def measure(norm: Any, inputs: tuple[Tensor]) -> None:
        norm.running_var.fill_(inputs[0].square().mean().item() + 1e-12)
        norm.eps = min(norm.eps, norm.running_var[0].item() / 100)
        norm.weight.data.uniform_(0.7, 1.1)

    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(measure) for norm in norms]
    with torch.no_grad():
        network.eval()(torch.randn(*SIZES[0]) if x is None else x)
    for hook in hooks:
        hook.remove()
    return network


def _shifted(network: nn.Module) -> nn.Module:
    """With biases that are not all zero, which an exporter would merge into one."""
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            parameter.data.normal_(0, 0.1)
    return network


def _timm(name: str, **options: Any) -> nn.Module:
    return _shifted(_calibrated(timm.create_model(name, num_classes=37, **options)))


def _torchvision(name: str, **options: Any) -> nn.Module:
    return _shifted(_calibrated(torchvision.models.get_model(name, num_classes=37, **options)))


def _hugging_face(kind: str, task: str, **options: Any) -> nn.Module:
    network = getattr(transformers, kind + task)(getattr(transformers, kind + "Config")(**options))
    return _calibrated(Wrapped(network, lambda net, x: net(x)[0]))


def _swin() -> nn.Module:
    return torchvision.models.SwinTransformer([4, 4], 24, [2, 2], [2, 4], [7, 7], num_classes=37)


def _detr() -> nn.Module:
    backbone = transformers.ResNetConfig(
        depths=[1] * 4, hidden_sizes=[16] * 4, out_features=["stage4"]
    )
    config = transformers.DetrConfig(
        backbone_config=backbone,
        d_model=32,
        encoder_layers=2,
        decoder_layers=2,
        num_queries=10,
        encoder_ffn_dim=64,
        decoder_ffn_dim=64,
    )
    return Wrapped(transformers.DetrForObjectDetection(config), lambda net, x: net(x)[:2])


def _bert() -> nn.Module:
    def encode(network: Any, x: Tensor) -> Any:
        ids = (x.abs() * 20).long().clamp(max=99)
        return network(ids, attention_mask=(ids != 7).long())[0]

    return Wrapped(
        transformers.BertModel(transformers.BertConfig(vocab_size=100, **ENCODER)), encode
    )


def _segmenter() -> nn.Module:
    def threshold(network: Any, x: Tensor) -> Tensor:
        scores = network(x)["out"]
        return torch.where(scores > 0, scores, 0.0)

    network = segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=3)
    return _calibrated(Wrapped(network, threshold))


def _raft() -> nn.Module:
    def flow(network: Any, x: Tensor) -> Any:
        return network(x[:, :3], x[:, 3:], num_flow_updates=2)[-1]

    return Wrapped(optical_flow.raft_small(), flow)


def _crnn(cell: type[nn.Module]) -> nn.Module:
    def read(parts: Any, x: Tensor) -> Any:
        return parts[2](parts[1](parts[0](x).mean(2).permute(2, 0, 1))[0]).log_softmax(2)

    stem = nn.Sequential(nn.Conv2d(3, 16, 3, 2), nn.ReLU(), nn.MaxPool2d(2))
    return Wrapped(
        nn.ModuleList([stem, cell(16, 24, 2, bidirectional=True), nn.Linear(48, 11)]), read
    )


def _detections(network: Any, head: nn.Module, gain: float) -> nn.Module:
    """Of one of torchvision's. `head` gives the scores, which `gain` spreads."""
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            parameter.data.zero_()
    for name, parameter in head.named_parameters():
        if parameter.ndim > 1 and not name.endswith("0.0.weight"):
            parameter.data *= gain
    wrapped = Wrapped(network, lambda net, x: tuple(net([x[0]])[0].values()))
    return _calibrated(wrapped, torch.randn(*PHOTOS[0]))


# With these, an image of zeros makes every class as likely as any other.
DETECTOR = {"weights_backbone": None, "num_classes": 4, "image_mean": [0] * 3, "image_std": [1] * 3}


def _ssdlite() -> nn.Module:
    network = detection.ssdlite320_mobilenet_v3_large(
        score_thresh=0.4, detections_per_img=20, **DETECTOR
    )
    return _detections(network, network.head.classification_head, 1)


def _faster_rcnn() -> nn.Module:
    network = detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        min_size=128, max_size=192, rpn_post_nms_top_n_test=40, box_score_thresh=0.28, **DETECTOR
    )
    return _detections(network, network.roi_heads.box_predictor.cls_score, 5)


def _yolo(name: str, nms: bool = False) -> Any:
    from ultralytics.engine.exporter import NMSModel
    from ultralytics.nn.tasks import DetectionModel

    network = DetectionModel(f"{name}.yaml", nc=5, verbose=False)
    head = network.model[-1]
    head.export, head.dynamic, head.format = True, True, "onnx"
    for branch in head.cv3:
        branch[-1].bias.data.fill_(-1.15)  # Just under the threshold of 0.25.
    # On a large image, so that no score of a smaller one saturates and ties.
    _calibrated(network, torch.randn(1, 3, 192, 192))
    if not nms:
        return network
    network.task = "detect"
    options = SimpleNamespace(
        format="onnx",
        dynamic=True,
        batch=1,
        max_det=50,
        conf=0.25,
        iou=0.5,
        agnostic_nms=False,
        opset=17,
    )
    return Wrapped(NMSModel(network, options), lambda net, x: net(x)[0])


def _trained_quantized() -> nn.Module:
    """As quantization-aware training leaves it."""
    from torch.ao import quantization

    network = torchvision.models.quantization.resnet18(num_classes=37)
    _calibrated(network).train().fuse_model(is_qat=True)
    network.qconfig = quantization.get_default_qat_qconfig("qnnpack", version=0)
    quantization.prepare_qat(network, inplace=True)
    network.eval()(torch.randn(*BATCHES[0]))
    return network.apply(quantization.disable_observer)


ENCODER = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}
SMALL_VIT = {"img_size": 64, "depth": 2}
CLASSIFY = "ForImageClassification"
ALL_FORMS = ("qdq", "qoperator", "dynamic")
TRACED = ("torchscript",)
KERAS = ("tf2onnx",)

NETWORKS = {
    "timm-resnet18": Network(partial(_timm, "resnet18"), SIZES, quantized=ALL_FORMS),
    "timm-convnext": Network(partial(_timm, "convnext_atto", ls_init_value=0.5), SIZES),
    "timm-efficientnet": Network(partial(_timm, "tf_efficientnet_lite0")),
    "timm-regnet": Network(partial(_timm, "regnety_002"), SIZES),
    "timm-nfnet": Network(partial(_timm, "nf_regnet_b0"), SIZES),
    "timm-vit": Network(
        partial(_timm, "vit_tiny_patch16_224", **SMALL_VIT), quantized=("dynamic",)
    ),
    "timm-eva": Network(partial(_timm, "eva02_tiny_patch14_224", patch_size=16, **SMALL_VIT)),
    "timm-swin": Network(
        partial(
            _timm,
            "swin_tiny_patch4_window7_224",
            img_size=64,
            window_size=4,
            depths=(2, 2),
            num_heads=(3, 6),
        )
    ),
    "timm-mobilevit": Network(partial(_timm, "mobilevit_xxs")),
    "timm-poolformer": Network(partial(_timm, "poolformerv2_s12"), SIZES),
    "timm-xcit": Network(partial(_timm, "xcit_nano_12_p16_224", **SMALL_VIT)),
    "torchvision-convnext": Network(partial(_torchvision, "convnext_tiny", layer_scale=0.5), SIZES),
    "torchvision-mobilenet": Network(
        partial(_torchvision, "mobilenet_v2"), SIZES, quantized=("qdq", "qoperator")
    ),
    "torchvision-shufflenet": Network(partial(_torchvision, "shufflenet_v2_x0_5"), SIZES),
    "torchvision-swin": Network(_swin),
    "torchvision-segmenter": Network(_segmenter, SIZES),
    "torchvision-raft": Network(_raft, ((1, 6, 128, 128), (2, 6, 128, 128)), TRACED),
    "torchvision-ssdlite": Network(_ssdlite, PHOTOS, TRACED, detects=True),
    "torchvision-faster-rcnn": Network(_faster_rcnn, PHOTOS, TRACED, detects=True),
    "torchvision-trained-quantized": Network(_trained_quantized, exporters=TRACED),
    "transformers-vit": Network(partial(_hugging_face, "ViT", CLASSIFY, image_size=64, **ENCODER)),
    "transformers-dinov2": Network(
        partial(_hugging_face, "Dinov2", "Model", image_size=64, patch_size=16, **ENCODER)
    ),
    "transformers-segformer": Network(
        partial(_hugging_face, "Segformer", "ForSemanticSegmentation", depths=[1] * 4), SIZES
    ),
    "transformers-detr": Network(_detr, SIZES),
    "transformers-bert": Network(_bert, ((2, 9), (3, 14))),
    "ultralytics-yolov8": Network(partial(_yolo, "yolov8n"), SIZES),
    "ultralytics-yolo11": Network(partial(_yolo, "yolo11n"), PHOTOS),
    "ultralytics-yolo11-nms": Network(
        partial(_yolo, "yolo11n", nms=True), PHOTOS, TRACED, detects=True
    ),
    "keras-unet": Network(None, ((2, 64, 64, 3), (1, 96, 128, 3)), KERAS),
    "keras-mobilenet": Network(None, ((2, 64, 64, 3), (3, 64, 64, 3)), KERAS),
    "top-5": Network(lambda: Wrapped(_timm("resnet10t"), lambda net, x: net(x).softmax(1).topk(5))),
    "crnn-lstm": Network(partial(_crnn, nn.LSTM), SIZES, TRACED),
    "crnn-gru": Network(partial(_crnn, nn.GRU), SIZES, TRACED),
}
