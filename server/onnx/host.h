// Tensors that are known at load: weights, and arithmetic on shapes.
#ifndef CONVD_SERVER_ONNX_HOST_H_
#define CONVD_SERVER_ONNX_HOST_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "common/size.h"
#include "common/tensor.h"
#include "server/onnx/memory_meter.h"

namespace convd::importer {

// A number, or a formula of sizes that only a request will give. The `input` of
// each dimension in it is the id of a device value.
struct Scalar {
  // NOLINTNEXTLINE(google-explicit-constructor): a number is a scalar.
  Scalar(double value = 0) : number(value) {}
  explicit Scalar(Size formula) : terms(std::move(formula)) {}

  bool known() const { return terms.empty(); }
  bool Is(double value) const { return known() && number == value; }

  double number = 0;
  Size terms;
  // Of an integer tensor's element, which `number` rounds past 2^53. An integer
  // tensor that is given it keeps the low bits.
  std::optional<int64_t> bits;
};

inline bool IsInteger(DataType type) {
  return !IsFloat(type) && type != DataType::kFloat64;
}

// What a cast to `type` makes of a formula. Host::Set does that for a number.
Scalar AsType(const Scalar& x, DataType type);

// A formula stops growing once it is past kMaxSizeTerms, where it is refused.
Scalar Compute(SizeOperation operation, const Scalar& a, const Scalar& b = {});
Scalar operator+(const Scalar& a, const Scalar& b);
Scalar operator-(const Scalar& a, const Scalar& b);
Scalar operator*(const Scalar& a, const Scalar& b);
Scalar operator/(const Scalar& a, const Scalar& b);

// Unlike a device's tensor, it may be empty. ONNX's bool is uint8 here.
struct Host {
  MemoryReservation memory;  // For `data` and `formulas`.
  TensorDesc desc;
  std::string data;
  std::map<int64_t, Size> formulas;  // By index, in place of the data there.

  Scalar At(int64_t index) const;
  void Set(int64_t index, Scalar value);
};

}  // namespace convd::importer

#endif  // CONVD_SERVER_ONNX_HOST_H_
