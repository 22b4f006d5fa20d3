// What an operator's rules know of a node: the types of its inputs, and what
// its formulas come to. Sizes are symbolic when a model is created, and fixed
// for a request, so one shape rule serves both.
#ifndef CONVD_GRAPH_OPERANDS_H_
#define CONVD_GRAPH_OPERANDS_H_

#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/scalar.h"
#include "graph/tensor_type.h"

namespace convd {

class Operands {
 public:
  // Gives the type of a value by its id, or null if that is not known.
  using TypeLookup = std::function<const TensorType*(int value)>;

  // The types must outlive it. `name` is the operator's, for messages. Without
  // `lookup` the inputs are host tensors, and the operator has no formula.
  Operands(std::string_view name, std::vector<const TensorType*> inputs,
           TypeLookup lookup = nullptr)
      : name_(name), inputs_(std::move(inputs)), lookup_(std::move(lookup)) {}

  size_t size() const { return inputs_.size(); }
  const TensorType& operator[](size_t input) const { return *inputs_[input]; }
  // With -1 for each size that is not fixed.
  Shape shape(size_t input) const { return ToShape(inputs_[input]->shape); }
  // Whether constants are being folded. The host takes every type, and a device
  // has limits on sizes that the host has not.
  bool on_host() const { return !lookup_; }
  bool all_constant() const;

  absl::StatusOr<Dim> Integer(const Scalar& scalar) const;
  absl::StatusOr<SymbolicShape> Integers(const Scalars& scalars) const;
  // Nothing if it depends on a free size.
  absl::StatusOr<std::optional<double>> Number(const Scalar& scalar) const;

  // These are errors for an input of a type that the operator's kernels lack.
  absl::Status NeedFloat(size_t input) const;
  absl::Status NeedAtMost32Bits(size_t input) const;
  // The type in which all the inputs are combined: the widest, but a constant
  // does not widen data.
  absl::StatusOr<DataType> CommonFloat() const;

  // RESOURCE_EXHAUSTED if `size` must pass a kernel's `limit`.
  absl::Status NeedAtMost(std::string_view what, const Dim& size,
                          int64_t limit) const;

 private:
  std::string_view name_;
  std::vector<const TensorType*> inputs_;
  TypeLookup lookup_;
};

// Kernels find an index as a float32, and add coordinates in 32 bits.
inline constexpr int64_t kMaxIndexedAxis = int64_t{1} << 24;
inline constexpr int64_t kMaxPaddedAxis = int64_t{1} << 30;
// Past any size, yet sums of a few cannot overflow. Larger integers among an
// operator's parameters count as this.
inline constexpr double kPastAnySize = 0x1p40;

}  // namespace convd

#endif  // CONVD_GRAPH_OPERANDS_H_
