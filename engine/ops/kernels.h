// The five kernels behind all operators. Each has one source for every shape,
// type and mode, so the dispatch of a default job compiles it for all.
#ifndef CONVD_ENGINE_OPS_KERNELS_H_
#define CONVD_ENGINE_OPS_KERNELS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "common/infer.h"
#include "common/operators.h"
#include "common/problem.h"
#include "engine/device/device_info.h"
#include "engine/ops/view.h"
#include "engine/plan/dispatch.h"

namespace convd {

// A step of ops/map.kernel, which says what the fields mean.
struct Instruction {
  int code = 0;
  int with = 0;
  float alpha = 0;
  float beta = 0;

  static Instruction Of(const Activation& activation);
  static Instruction Of(op::Elementwise::Kind kind);
  // Rounds to a value that `type`, any but float32, holds.
  static Instruction RoundingTo(DataType type);
  // Of int32 values that are loaded and stored as if they were float32.
  static Instruction AddingIntegers();
};

// Values that are computed element by element from views.
struct Expression {
  static constexpr size_t kMaxSources = 3;
  static constexpr size_t kMaxSteps = 6;

  Shape shape;
  std::vector<View> sources = {View{}};
  std::vector<Instruction> steps;
  bool counts = false;  // The first source is its own index, and is not read.
};

// What becomes of an integer that does not fit. kOff computes in float32.
enum class IntegerMode : uint8_t { kOff, kSaturate, kWrap };

// Exact work from one integer type to another, for an expression with no step.
struct IntegerWork {
  IntegerMode mode = IntegerMode::kOff;
  // If the expression counts, element i is start + i * step. Below 2^54.
  int64_t start = 0;
  int64_t step = 0;
};

struct MapJob {
  Expression expression;
  View to;
  IntegerWork integers;
};

// Both operands have the stack's axes, then two of their own, as has `to`.
struct MatMulJob {
  Shape shape = {1, 1};  // Of `to`.
  int64_t depth = 1;
  View a = {.strides = {0, 0}};
  View b = {.strides = {0, 0}};
  View to = {.strides = {0, 0}};
};

// Two dense tensors, [outer][the operator's axes][inner]. Strides are not used.
struct Rows {
  View from;
  View to;
  int64_t outer = 1;
  int64_t inner = 1;
};

struct PoolJob {
  Rows rows;
  bool average = false;
  bool counts_padding = false;
  Dims input = kOnes;
  Dims output = kOnes;
  Dims window = kOnes;
  Dims stride = kOnes;
  Dims dilation = kOnes;
  Dims pad = {};
  Dims padded_end = kOnes;
};

// ops/reduce.kernel says what these mean.
enum class Measure : uint8_t { kValue, kSquaredDistance, kExp, kRowIfEqual };
enum class Combine : uint8_t { kSum, kMax, kMin };

struct ReduceJob {
  static constexpr int64_t kMaxTurns = 64;

  Rows rows;
  int64_t length = 1;
  Measure measure = Measure::kValue;
  BufferId centers = 0;
  Combine combine = Combine::kSum;
  float factor = 1;

  int64_t parts() const { return CeilDiv(length, kMaxTurns); }
};

// A pad or a resize of one axis.
struct ResampleJob {
  Rows rows;
  int64_t input = 1;
  int64_t output = 1;
  AxisMap map;
  op::PadMode boundary = op::PadMode::kEdge;  // kConstant gives `fill`.
  double fill = 0;
  const op::Resize* resize = nullptr;
};

// RESOURCE_EXHAUSTED for strides or sizes past what the kernel can index.
absl::StatusOr<Dispatch> KernelFor(MapJob job, const DeviceInfo& device);
absl::StatusOr<Dispatch> KernelFor(MatMulJob job, const DeviceInfo& device);
absl::StatusOr<Dispatch> KernelFor(const PoolJob& job,
                                   const DeviceInfo& device);
absl::StatusOr<Dispatch> KernelFor(const ReduceJob& job,
                                   const DeviceInfo& device);
absl::StatusOr<Dispatch> KernelFor(ResampleJob job, const DeviceInfo& device);

// Makes one of those dispatches a kernel of its own, which is much faster.
void SpecializeOperator(Dispatch& dispatch);

// The type that one of those dispatches stores.
DataType OutputTypeOf(const Dispatch& dispatch);

}  // namespace convd

#endif  // CONVD_ENGINE_OPS_KERNELS_H_
