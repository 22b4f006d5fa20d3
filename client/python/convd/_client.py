"""The connection to a server, and what can be made through it."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from convd import _layers as layers
from convd import _onnx as onnx
from convd import _reports as reports
from convd import _tensors as tensors
from convd._connection import DEFAULT_RETRIES, Connection, Settings
from convd._convolve import Convolver, filter_of
from convd._credentials import Tls, Token
from convd._errors import invalid
from convd._graph import Graph, Value
from convd._images import AnyArray
from convd._layers import Activation, Padding, PerAxis, Quantization
from convd._model import Model
from convd._ndimage import Ndimage
from convd._runner import create
from convd._signal import Signal
from convd._tensors import Array
from convd.v1 import model_pb2 as pb
from convd.v1 import service_pb2 as api


class Client:
    """A connection to convd, safe to share between threads. Failures raise `convd.Error`.

    Args:
        address: HOST:PORT or unix:PATH. Calls take turns among a host's addresses.
        timeout: Bounds each call with its retries, in seconds.
        retries: How often to try again when a server has gone, with growing pauses.
        tls: Turns encryption on.
        token: A bearer token, or a function that gives the current one.
        shared_memory: Passes tensors through shared memory if the server is on this host.

    Attributes:
        signal: The convolutions of `scipy.signal`, such as `client.signal.fftconvolve`.
        ndimage: The linear filters of `scipy.ndimage`, such as `client.ndimage.gaussian_filter`.

    A pickled client has these arguments, the token among them, and connects anew.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        timeout: float | None = None,
        retries: int = DEFAULT_RETRIES,
        tls: Tls | None = None,
        token: Token = None,
        shared_memory: bool = True,
    ) -> None:
        self.__setstate__(Settings(address, timeout, retries, tls, token, shared_memory))

    def __getstate__(self) -> Settings:
        return self._connection.settings

    def __setstate__(self, settings: Settings) -> None:
        self._connection = Connection(settings)
        self._convolver = Convolver(self._connection)
        self.signal = Signal(self._convolver)
        self.ndimage = Ndimage(self._convolver)

    def close(self) -> None:
        """Calls that are in flight raise `convd.Error`, as do later ones."""
        self._connection.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def conv(
        self,
        weights: ArrayLike,
        bias: ArrayLike | None = None,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        *,
        activation: Activation = None,
        layout: str = "NCHW",
        algorithm: str = "auto",
        weight_layout: str = "OIHW",
        rounding: str = "floor",
        transposed: bool = False,
        output_padding: PerAxis = 0,
        fast_math: bool = False,
        quantization: Quantization | None = None,
        name: str | None = None,
    ) -> Model:
        """Uploads a convolution, as `torch.nn.functional.conv2d` means it.

        Args:
            weights: Their rank makes it 1-D, 2-D or 3-D. float16 stays so, and
                other real types become float32, unless the layer is quantized.
            padding: A number, one for each axis, a (before, after) pair for each
                axis, "valid", or "same", whose odd cell goes last.
            activation: A name, or a name with its parameters: ("clamp", 0, 6).
            layout: "NCHW" or "NHWC", of input and output, for any rank.
            algorithm: One other than "auto" runs or is refused.
            weight_layout: "OIHW", "OHWI" or "HWIO", whatever the `layout`.
            rounding: "floor" or "ceil", of the output size.
            transposed: As `conv_transpose2d`, whose weights are [in, out / groups, ...].
            fast_math: Allows TF32 or float16 arithmetic on float32 data.
            quantization: Required with int8 and uint8 weights.
            name: Stores the model on the server's disk, replacing any of that name.
        """
        array = tensors.as_array(weights, "weights")
        layer = layers.convolution(
            array.ndim - 2,
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=groups,
            weight_layout=weight_layout,
            rounding=rounding,
            transposed=transposed,
            output_padding=output_padding,
        )
        upload = layers.single_layer(
            layer,
            array,
            bias,
            activation=activation,
            layout=layout,
            algorithm=algorithm,
            fast_math=fast_math,
            quantization=quantization,
        )
        return self._create(upload, name)

    def fully_connected(
        self,
        weights: ArrayLike,
        bias: ArrayLike | None = None,
        *,
        trained_layout: str = "NCHW",
        layout: str = "NCHW",
        feature_shape: Sequence[int] | None = None,
        activation: Activation = None,
        algorithm: str = "auto",
        fast_math: bool = False,
        quantization: Quantization | None = None,
        name: str | None = None,
    ) -> Model:
        """Uploads a layer that maps [N, in], or a feature map, to [N, out].

        Args:
            weights: [out, in].
            trained_layout: The layout whose flatten the weights' columns follow.
            layout: That of the feature map, which the input is or was flattened from.
            feature_shape: (C, H, W), for [N, in] input when the two layouts differ.

        The other arguments are those of `conv`.
        """
        upload = layers.single_layer(
            layers.fully_connected(trained_layout, feature_shape),
            tensors.as_array(weights, "weights"),
            bias,
            activation=activation,
            layout=layout,
            algorithm=algorithm,
            fast_math=fast_math,
            quantization=quantization,
        )
        return self._create(upload, name)

    def convolve(
        self,
        image: AnyArray,
        kernel: ArrayLike,
        mode: str = "full",
        boundary: str = "constant",
        *,
        method: str = "auto",
        cval: complex = 0,
        origin: PerAxis = 0,
        nan: str = "propagate",
        axes: PerAxis | None = None,
        dtype: DTypeLike | None = None,
        out: AnyArray | None = None,
        tile: PerAxis | None = None,
        progress: bool | None = None,
    ) -> Array:
        """As `scipy.signal.convolve`, for an image of any size. The result is of floats.

        Args:
            image: Real or complex. It may be masked, memory-mapped, an array of Zarr, HDF5 or
                Dask, or a FITS section.
            kernel: It runs along 1 to 3 axes. Along any others it broadcasts with the image,
                which gives a kernel for each slice, or a bank. The server keeps it.
            mode: "full", "same" or "valid".
            boundary: What lies outside the image, as in `scipy.ndimage`: "constant" (`cval`),
                "reflect", "mirror", "nearest" or "wrap".
            method: "auto", "direct" or "fft". With "fft", a very bright pixel can spoil outputs
                whose window does not hold it.
            origin: Shifts the kernel in mode "same", as in `scipy.ndimage`.
            nan: "interpolate" leaves NaN out of each window, as `astropy.convolution` does.
                A masked image always has that, for its masked values too.
            axes: Those that the kernel runs along, in a stack or a colour image, in any order.
            dtype: `np.float32` or `np.float64`, to compute in. By default it is the first,
                unless that would round the image's type.
            out: An array of floats to write to and return.
            tile: The most outputs along each axis in one request. The default suits a GPU.
            progress: By default a bar shows on a terminal, once a second has passed.
        """
        weights = filter_of(kernel, mode, boundary, axes=axes, origin=origin, cval=cval)
        return self._convolver.apply(
            image,
            weights,
            method=method,
            nan=nan,
            dtype=dtype,
            out=out,
            tile=tile,
            progress=progress,
        )

    def correlate(
        self,
        image: AnyArray,
        kernel: ArrayLike,
        mode: str = "full",
        boundary: str = "constant",
        *,
        cval: complex = 0,
        origin: PerAxis = 0,
        axes: PerAxis | None = None,
        **options: Any,
    ) -> Array:
        """As `scipy.signal.correlate`. The arguments are those of `convolve`."""
        weights = filter_of(
            kernel, mode, boundary, correlate=True, axes=axes, origin=origin, cval=cval
        )
        return self._convolver.apply(image, weights, **options)

    def richardson_lucy(
        self,
        frame: AnyArray,
        psf: ArrayLike,
        iterations: int = 50,
        boundary: str = "constant",
        *,
        axes: PerAxis | None = None,
        **options: Any,
    ) -> Array:
        """As scikit-image's `richardson_lucy` with `clip=False`. All rounds run on the device.

        The other arguments are those of `convolve`: method, dtype, out, tile and progress.
        """
        if tensors.integer(iterations, "iterations") < 1:
            raise invalid(f"iterations is {iterations}, but must be at least 1")
        weights = filter_of(psf, "same", boundary, axes=axes)
        return self._convolver.apply(frame, weights, iterations=iterations, **options)

    def create_model(
        self,
        graph: Graph,
        outputs: Value | Mapping[str, Value],
        *,
        name: str | None = None,
        float16: bool = False,
    ) -> Model:
        """Uploads a graph, with its `outputs` by name. A lone one is called "output".

        Args:
            name: Stores the model on the server's disk, replacing any of that name.
            float16: Has float32 layers compute in float16. Inputs and outputs keep their types.
        """
        return self._create(graph.upload(outputs, float16), name)

    def load_onnx(
        self,
        model: onnx.Source,
        name: str | None = None,
        *,
        float16: bool = False,
        fast_math: bool = False,
        image: onnx.Image | Sequence[onnx.Image] = (),
    ) -> Model:
        """Uploads an ONNX model: a path, the file's bytes, or an `onnx.ModelProto`.

        With a path, the files beside it that hold its weights go too.

        Args:
            name: Stores the model on the server's disk, replacing any of that name.
            float16: Has float32 layers compute in float16. Inputs and outputs keep their types.
            fast_math: Allows TF32 or float16 arithmetic on float32 data.
            image: Has an input take uint8 images, which the device normalizes.
        """
        return self._create(onnx.upload(model, float16, fast_math, image), name)

    def convert_fully_connected_weights(
        self,
        weights: ArrayLike,
        feature_shape: Sequence[int],
        *,
        trained_layout: str = "NCHW",
        layout: str = "NHWC",
    ) -> Array:
        """Returns [out, in] `weights`, of any type, with columns for the flatten of `layout`.

        `feature_shape` is (C, H, W), whichever the layouts.
        """
        array = tensors.as_array(weights, "weights")
        tensors.check_message_size([array])
        request = api.ConvertFullyConnectedWeightsRequest(
            feature_shape=tensors.integers(feature_shape, "feature_shape"),
            trained_layout=layers.choice(pb.Layout, trained_layout, "trained_layout"),
            layout=layers.choice(pb.Layout, layout, "layout"),
        )
        tensors.fill(request.weights, array, "weights")
        response = self._connection.call(
            "ConvertFullyConnectedWeights", request, api.ConvertFullyConnectedWeightsResponse
        )
        return tensors.to_array(response.weights)

    def model(self, name: str) -> Model:
        """The named model. It follows the name, if the model is replaced."""
        request = api.GetModelRequest(model=api.ModelRef(name=layers.text(name, "name")))
        info = self._connection.call("GetModel", request, api.GetModelResponse).model
        return Model(self._connection, info, upload=None)

    def models(self) -> list[reports.ModelInfo]:
        """The named models, by name."""
        found = []
        request = api.ListModelsRequest()
        while True:
            page = self._connection.call("ListModels", request, api.ListModelsResponse)
            found += [reports.from_message(reports.ModelInfo, model) for model in page.models]
            if not page.next_page_token:
                return found
            request.page_token = page.next_page_token

    def delete_model(self, name: str) -> None:
        request = api.DeleteModelRequest(model=api.ModelRef(name=layers.text(name, "name")))
        self._connection.call("DeleteModel", request, api.DeleteModelResponse)

    def devices(self) -> list[reports.Device]:
        """The devices that the server uses, with their engines' counters."""
        response = self._connection.call(
            "ListDevices", api.ListDevicesRequest(), api.ListDevicesResponse
        )
        return [reports.device(device) for device in response.devices]

    def _create(self, upload: layers.Upload, name: str | None) -> Model:
        info = create(self._connection, upload, "" if name is None else layers.text(name, "name"))
        return Model(self._connection, info, upload)
