#include "graph/onnx/tensor_reader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "common/quote.h"

namespace convd::importer {
namespace {

// A bfloat16 is the high half of a float32.
void WidenBfloat16(HostTensor& tensor) {
  HostTensor wide = HostTensor::Zeros({DataType::kFloat32, tensor.shape()});
  for (int64_t i = 0; i < wide.size(); ++i)
    tensor.data.copy(&wide.data[4 * i + 2], 2, 2 * i);
  tensor = std::move(wide);
}

}  // namespace

void TensorReader::CloseFiles() {
  opened_.clear();
  opened_memory_ = MemoryReservation(meter_);
}

absl::StatusOr<absl::Cord> TensorReader::ReadExternal(
    const onnx::TensorProto& tensor, int64_t bytes) {
  std::string location;
  uint64_t offset = 0;
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset" && !absl::SimpleAtoi(entry.value(), &offset)) {
      return Invalid("its offset is ", Quote(entry.value()));
    }
  }
  if (!opened_.contains(location)) {
    ASSIGN_OR_RETURN(opened_[location], files_(location));
    RETURN_IF_ERROR(
        opened_memory_.Add(static_cast<int64_t>(opened_[location].size())));
  }
  return opened_[location].Subcord(offset, bytes);
}

absl::StatusOr<Tensor> TensorReader::Read(const onnx::TensorProto& tensor,
                                          Place place) {
  MemoryReservation memory(meter_);
  HostTensor host{{.shape = {tensor.dims().begin(), tensor.dims().end()}}};
  ASSIGN_OR_RETURN(host.desc.type, TypeOfOnnx(tensor.data_type()));
  TensorDesc filled = host.desc;
  std::ranges::replace(filled.shape, 0, 1);
  RETURN_IF_ERROR(ValidateTensor(filled, "tensor"));
  tensor_bytes_left_ -= host.desc.bytes();
  if (tensor_bytes_left_ < 0) {
    return absl::ResourceExhaustedError("the tensors pass --max-model-bytes");
  }
  RETURN_IF_ERROR(memory.Add(host.desc.bytes()));
  const bool widens = tensor.data_type() == onnx::TensorProto::BFLOAT16;
  if (widens) host.desc.type = DataType::kUint16;
  const bool external = tensor.data_location() == onnx::TensorProto::EXTERNAL;
  absl::Cord bytes = place == Place::kMainGraph ? file_.TakeData(tensor)
                                                : absl::Cord(tensor.raw_data());
  if (external) {
    ASSIGN_OR_RETURN(bytes, ReadExternal(tensor, host.desc.bytes()));
  }
  // It counts all of the data, but copies no more than was reserved.
  int64_t found = 0;
  host.data.reserve(host.desc.bytes());
  const auto append = [&](std::string_view piece) {
    found += std::ssize(piece);
    if (found <= host.desc.bytes()) host.data.append(piece);
  };
  // Narrow types lie in the low bytes of wider fields.
  const auto append_numbers = [&](const auto& values) {
    for (const auto& value : values) {
      append({reinterpret_cast<const char*>(&value),
              std::min<size_t>(sizeof value, SizeOf(host.desc.type))});
    }
  };
  for (const std::string_view piece : bytes.Chunks()) append(piece);
  if (!external) {
    append_numbers(tensor.float_data());
    append_numbers(tensor.int32_data());
    append_numbers(tensor.int64_data());
    append_numbers(tensor.double_data());
    append_numbers(tensor.uint64_data());
  }
  if (found != host.desc.bytes()) {
    return Invalid("it has ", found, " bytes, but ", Name(host.desc.type), " ",
                   ToString(host.desc.shape), " needs ", host.desc.bytes());
  }
  if (widens) WidenBfloat16(host);
  g_.AllowFoldingOf(host.desc);
  return Tensor::OnHost(std::move(host), std::move(memory));
}

absl::StatusOr<OnnxAttribute> TensorReader::Read(
    const onnx::AttributeProto& proto, Place place) {
  if (proto.has_g()) return OnnxAttribute{.graph = &proto.g()};
  if (!proto.strings().empty())
    return OnnxAttribute{.text = absl::StrJoin(proto.strings(), ",")};
  onnx::TensorProto numbers;
  const bool real = proto.has_f() || !proto.floats().empty() ||
                    proto.type() == onnx::AttributeProto::FLOAT;
  numbers.set_data_type(real ? onnx::TensorProto::FLOAT
                             : onnx::TensorProto::INT64);
  if (proto.has_i() || proto.type() == onnx::AttributeProto::INT) {
    numbers.add_int64_data(proto.i());
  } else if (real && proto.floats().empty()) {
    numbers.add_float_data(proto.f());
  } else if (!proto.s().empty() || proto.has_sparse_tensor()) {
    return OnnxAttribute{.text = proto.s()};
  } else {
    *numbers.mutable_int64_data() = proto.ints();
    *numbers.mutable_float_data() = proto.floats();
    numbers.add_dims(proto.ints_size() + proto.floats_size());
  }
  ASSIGN_OR_RETURN(Tensor host,
                   Read(proto.has_t() ? proto.t() : numbers, place));
  return OnnxAttribute{std::move(host)};
}

}  // namespace convd::importer
