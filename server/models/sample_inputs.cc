#include "server/models/sample_inputs.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/invalid.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "graph/proto/tensors.h"
#include "server/models/model_types.h"

namespace convd {
namespace {

absl::StatusOr<std::vector<Shape>> ParseShapes(std::string_view text) {
  std::vector<Shape> shapes;
  for (const std::string_view one : absl::StrSplit(text, ',')) {
    Shape& shape = shapes.emplace_back();
    for (const std::string_view size : absl::StrSplit(one, 'x')) {
      if (!absl::SimpleAtoi(size, &shape.emplace_back())) {
        return Invalid("the shape ", Quote(text),
                       " is not of the form 1x3x224x224");
      }
    }
  }
  return shapes;
}

absl::StatusOr<DataType> ParseType(std::string_view text) {
  if (const auto type = FindType(&TypeTraits::name, text)) return *type;
  return Invalid("--dtype is ", Quote(text), ", which is no known type");
}

}  // namespace

absl::StatusOr<std::vector<TensorDesc>> InputsFor(const Graph& graph,
                                                  std::string_view shapes,
                                                  std::string_view dtype) {
  std::vector<TensorDesc> inputs = TypesOf(graph).inputs;
  if (!shapes.empty()) {
    ASSIGN_OR_RETURN(const auto parsed, ParseShapes(shapes));
    inputs.resize(parsed.size());
    for (size_t i = 0; i < parsed.size(); ++i) inputs[i].shape = parsed[i];
  }
  for (TensorDesc& input : inputs) {
    if (!dtype.empty()) {
      ASSIGN_OR_RETURN(input.type, ParseType(dtype));
    }
    if (!shapes.empty()) continue;
    constexpr int64_t kUsualSize = 224;
    if (!input.shape.empty() && input.shape[0] == -1) input.shape[0] = 1;
    std::ranges::replace(input.shape, -1, kUsualSize);
  }
  return inputs;
}

absl::StatusOr<v1::Tensor> RandomTensor(const TensorDesc& desc) {
  RETURN_IF_ERROR(ValidateTensor(desc, "input"));
  if (desc.bytes() > INT32_MAX) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the shape ", ToString(desc.shape), " passes gRPC's 2 GiB"));
  }
  uint32_t random_bits = ~0U;
  uint32_t fixed_bits = 0;
  if (desc.type == DataType::kFloat32) {
    random_bits = 0x807fffff;
    fixed_bits = 0x3f000000;
  } else if (desc.type == DataType::kFloat16) {
    random_bits = 0x83ff83ff;
    fixed_bits = 0x38003800;
  }
  std::mt19937 random(desc.bytes());
  std::string data(desc.bytes() + sizeof(uint32_t), '\0');
  for (int64_t offset = 0; offset < desc.bytes(); offset += sizeof(uint32_t)) {
    const uint32_t word = (random() & random_bits) | fixed_bits;
    std::memcpy(&data[offset], &word, sizeof word);
  }
  data.resize(desc.bytes());
  v1::Tensor tensor = ToProto(desc);
  tensor.set_data(absl::Cord(std::move(data)));
  return tensor;
}

}  // namespace convd
