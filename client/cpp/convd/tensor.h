// Tensors to and from spans of numbers.
#ifndef CONVD_CLIENT_TENSOR_H_
#define CONVD_CLIENT_TENSOR_H_

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <ranges>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "convd/v1/model.pb.h"

namespace convd::client {

// Dense and row-major. Its data is an absl::Cord, so copies of a tensor share
// their bytes, and an output may lie in shared memory until its last copy goes.
using Tensor = v1::Tensor;
using Tensors = std::vector<Tensor>;

// The bits of an IEEE 754 half-precision number.
enum class Float16 : uint16_t {};

// The API's type for an element of type T. Other types do not compile.
template <typename T>
consteval v1::DataType TypeOf() {
  if (std::is_same_v<T, float>) return v1::DATA_TYPE_FLOAT32;
  if (std::is_same_v<T, Float16>) return v1::DATA_TYPE_FLOAT16;
  if (std::is_same_v<T, double>) return v1::DATA_TYPE_FLOAT64;
  if (std::is_same_v<T, bool>) return v1::DATA_TYPE_BOOL;
  if (std::is_same_v<T, int8_t>) return v1::DATA_TYPE_INT8;
  if (std::is_same_v<T, uint8_t>) return v1::DATA_TYPE_UINT8;
  if (std::is_same_v<T, int16_t>) return v1::DATA_TYPE_INT16;
  if (std::is_same_v<T, uint16_t>) return v1::DATA_TYPE_UINT16;
  if (std::is_same_v<T, int32_t>) return v1::DATA_TYPE_INT32;
  if (std::is_same_v<T, uint32_t>) return v1::DATA_TYPE_UINT32;
  if (std::is_same_v<T, int64_t>) return v1::DATA_TYPE_INT64;
  if (std::is_same_v<T, uint64_t>) return v1::DATA_TYPE_UINT64;
  std::abort();
}

// A tensor that refers to `values`, which must stay as they are while it is in
// use. The tensor keeps `owner` until then.
template <std::ranges::contiguous_range Range>
Tensor ViewTensor(const Range& values, const std::vector<int64_t>& shape,
                  std::shared_ptr<const void> owner = nullptr) {
  const auto bytes = std::as_bytes(std::span(values));
  Tensor tensor;
  tensor.set_dtype(TypeOf<std::ranges::range_value_t<Range>>());
  tensor.mutable_shape()->Assign(shape.begin(), shape.end());
  tensor.set_data(absl::MakeCordFromExternal(
      {reinterpret_cast<const char*>(bytes.data()), bytes.size()},
      [owner = std::move(owner)] {}));
  return tensor;
}

// A tensor that owns `values`.
template <typename T>
Tensor MakeTensor(std::vector<T> values, const std::vector<int64_t>& shape) {
  const auto owner = std::make_shared<const std::vector<T>>(std::move(values));
  return ViewTensor(*owner, shape, owner);
}

// The values of `tensor`, valid while it lasts unchanged. They are copied only
// if they arrived in pieces or unaligned, and `tensor` then keeps the copy.
template <typename T>
absl::StatusOr<std::span<const T>> Values(Tensor& tensor) {
  if (tensor.dtype() != TypeOf<T>()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the tensor is of ", v1::DataType_Name(tensor.dtype()),
                     ", not ", v1::DataType_Name(TypeOf<T>())));
  }
  const size_t size = tensor.data().size();
  const size_t count = size / sizeof(T);
  if (const auto flat = tensor.data().TryFlat();
      flat && reinterpret_cast<uintptr_t>(flat->data()) % alignof(T) == 0) {
    return std::span(reinterpret_cast<const T*>(flat->data()), count);
  }
  const std::shared_ptr<T[]> values(new T[count + 1]);
  char* const bytes = reinterpret_cast<char*>(values.get());
  for (char* next = bytes; const auto chunk : tensor.data().Chunks()) {
    std::memcpy(next, chunk.data(), chunk.size());
    next += chunk.size();
  }
  tensor.set_data(absl::MakeCordFromExternal({bytes, size}, [values] {}));
  return std::span<const T>(values.get(), count);
}

}  // namespace convd::client

#endif  // CONVD_CLIENT_TENSOR_H_
