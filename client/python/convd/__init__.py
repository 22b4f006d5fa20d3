"""Client for convd, a gRPC server that runs convolutions on a GPU."""

from convd import aio
from convd._client import Client
from convd._credentials import Tls
from convd._errors import Error
from convd._graph import Graph, Value
from convd._layers import Quantization
from convd._model import Model
from convd._onnx import Image
from convd._reports import Candidate, Counters, Device, Explanation, ModelInfo, Profile, Region

__version__ = "0.1.0"

__all__ = [
    "Candidate",
    "Client",
    "Counters",
    "Device",
    "Error",
    "Explanation",
    "Graph",
    "Image",
    "Model",
    "ModelInfo",
    "Profile",
    "Quantization",
    "Region",
    "Tls",
    "Value",
    "aio",
]
