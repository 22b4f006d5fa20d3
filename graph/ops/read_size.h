// Turns one integer of the data into a size, which formulas can then measure.
// That ends a stage: see graph/stages.h.
//
// The output has no elements to read. The size of its one axis is the integer,
// clamped to [low, kFarthest], less `low`. The model promises that the integer
// is at most `high`, which bounds the room that its outputs need.
#ifndef CONVD_GRAPH_OPS_READ_SIZE_H_
#define CONVD_GRAPH_OPS_READ_SIZE_H_

#include <bit>

#include "graph/data_sizes.h"
#include "graph/operator.h"

namespace convd::op {

struct ReadSize {
  static constexpr std::string_view kType = "read_size";

  // What the sizes of parameters, such as the end of a slice, are clamped to.
  static constexpr int64_t kFarthest = (int64_t{1} << 30) - 1;

  int64_t id = 0;  // No other such node of the graph has it.
  int64_t low = 0;
  Scalar high = static_cast<double>(kFarthest);
  // To one of a few sizes, which may pass `high`: see passes/pad_selections.cc.
  bool rounds_up = false;

  // Of the output's axis.
  int64_t SizeFor(int64_t integer) const {
    constexpr int64_t kLeastStep = 256;
    const int64_t size = std::clamp(integer, low, kFarthest) - low;
    if (!rounds_up) return size;
    // Four sizes to each doubling.
    const auto octave = std::bit_floor(static_cast<uint64_t>(size));
    const int64_t step = std::max(static_cast<int64_t>(octave / 4), kLeastStep);
    return (size + step - 1) / step * step;
  }

  void Attributes(AttributeCodec& a) {
    a("id", id);
    a("low", low);
    a("high", high);
    a("rounds_up", rounds_up);
  }

  absl::Status Validate() const {
    if (low >= -kFarthest && low <= 0) return absl::OkStatus();
    return Invalid("low is ", low, ", but must be ", -kFarthest, " to 0");
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    // The engine goes by the integer, so the size must never look fixed.
    constexpr double kLeastSpan = 1;
    if (in[0].element != DataType::kInt64 || in[0].rank() != 0) {
      return Invalid("input is ", ToString(in[0]),
                     ", but a size is an int64 with no axis");
    }
    ASSIGN_OR_RETURN(const Dim most, in.Integer(high));
    const double span = std::clamp<double>(
        most.high() - static_cast<double>(low), kLeastSpan, kMaxTensorElements);
    return TensorType{DataType::kBool,
                      {Dim::Symbol(absl::StrCat(kDataMark, id), 0, span)}};
  }

  Precision precision(const Node& /*node*/) const {
    return {.sets_type = true};
  }

  BatchAnswer Batch(const BatchQuery& /*query*/) const { return std::nullopt; }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_READ_SIZE_H_
