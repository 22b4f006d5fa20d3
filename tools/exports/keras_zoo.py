"""Exports a Keras network through tf2onnx. It runs in an environment of its own."""

import argparse
import logging
from typing import Any

import keras
import numpy as np
from keras import layers


def _unet() -> Any:
    """With both of Keras's ways to upsample, at their defaults."""
    image = keras.Input((None, None, 3), name="input")
    skip = layers.Conv2D(8, 3, padding="same", activation="relu")(image)
    x = layers.SeparableConv2D(16, 3, padding="same")(layers.MaxPooling2D()(skip))
    x = layers.Activation("swish")(layers.BatchNormalization()(x))
    x = layers.Conv2DTranspose(8, 3, 2, padding="same")(layers.AveragePooling2D(2)(x))
    smooth = layers.UpSampling2D(interpolation="bilinear")(x)
    x = layers.Concatenate()([layers.UpSampling2D()(x), smooth, skip])
    return keras.Model(image, layers.Conv2D(4, 1, activation="softmax")(x))


def _mobilenet() -> Any:
    image = keras.Input((64, 64, 3), name="input")
    network = keras.applications.MobileNetV3Small(
        input_tensor=image,
        weights=None,
        classes=37,
        classifier_activation=None,
        include_preprocessing=False,
    )
    for layer in network.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0  # So that one batch gives it the scale of its input.
    return network


NETWORKS = {"keras-unet": _unet, "keras-mobilenet": _mobilenet}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=list(NETWORKS))
    parser.add_argument("path")
    args = parser.parse_args()
    logging.disable(logging.WARNING)  # tf2onnx prints a trace for each rewrite that it gives up.
    keras.utils.set_random_seed(0)
    network = NETWORKS[args.name]()
    network(np.random.default_rng(0).standard_normal((8, 64, 64, 3), np.float32), training=True)
    network.export(args.path, format="onnx", verbose=False)


if __name__ == "__main__":
    main()
