#include "tests/fuzz/echo.h"

#include <cstdlib>
#include <string>

#include "graph/proto/tensors.h"
#include "pictures/picture.h"
#include "server/inference/messages.h"

namespace convd {
namespace {

constexpr int64_t kMostPixels = 1 << 14;

// The request's names choose what each tensor is like.
ModelInterface InterfaceFor(const inference::ModelInferRequest& request) {
  ModelInterface interface{.has_batch_axis = request.id().size() % 2 == 0};
  for (const inference::InferInputTensor& input : request.inputs()) {
    TensorInterface tensor{.name = input.name(),
                           .picture = PictureInput(),
                           .labels = {"cat", "", "dog"}};
    if (input.name().starts_with('r')) {
      tensor.desc.shape = {-1, 2};
      tensor.reshape = {1, -1, 1, 2};
    }
    interface.inputs.push_back(tensor);
    interface.outputs.push_back(tensor);
  }
  return interface;
}

}  // namespace

bool Echo(inference::ModelInferRequest& request,
          inference::ModelInferResponse& response) {
  const ModelInterface interface = InterfaceFor(request);
  auto inference = Decode(request, interface);
  if (!inference.ok()) return false;
  for (Inference::Pictures& pictures : inference->pictures) {
    const auto picture =
        DecodePicture(pictures.files[0].Flatten(),
                      {.max_pixels = kMostPixels, .colors = Colors::kRgb});
    if (!picture.ok()) return false;
    if (std::ssize(picture->samples) != picture->desc.bytes()) std::abort();
    v1::Tensor& input = *inference->run.mutable_inputs(pictures.index);
    input.MergeFrom(ToProto(picture->desc));
    input.set_data(picture->samples);
  }
  v1::RunResponse reply;
  for (const v1::Tensor& input : inference->run.inputs()) {
    const auto desc = FromProto(input, "input");
    if (!desc.ok() || !CheckDataLength(input.data(), *desc, "input").ok())
      return false;
    *reply.add_outputs() = input;
  }
  return Encode(inference->outputs, interface.has_batch_axis, reply, response)
      .ok();
}

}  // namespace convd
