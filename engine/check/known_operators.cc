#include "engine/check/known_operators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "engine/algorithms/permute.h"
#include "engine/check/host_values.h"
#include "engine/ops/kernels.h"

namespace convd {
namespace {

// Every problem reads one tensor, x: [kOuter][kLength][kInner], in float32.
constexpr int64_t kOuter = 9;
constexpr int64_t kLength = 13;
constexpr int64_t kInner = 7;
constexpr double kTolerance = 1e-3;
constexpr double kSpecializedTolerance = 4e-3;  // Two steps of float16.

struct Case {
  absl::StatusOr<Plan> plan;
  int64_t length;  // The output is [kOuter][length][kInner].
  // Takes one outer slice of x, as a function of row and column.
  double (*expected)(const std::function<double(int64_t, int64_t)>& x,
                     int64_t row, int64_t column);
};

View InputView(Shape strides) {
  return {.buffer = kInputBuffer, .strides = std::move(strides)};
}

View OutputView(int64_t length) {
  return {.buffer = kOutputBuffer, .strides = {length * kInner, kInner, 1}};
}

Rows AllRows() { return {{kInputBuffer}, {kOutputBuffer}, kOuter, kInner}; }

absl::StatusOr<Plan> PlanOf(absl::StatusOr<Dispatch> dispatch, int64_t length) {
  RETURN_IF_ERROR(dispatch.status());
  Plan plan;
  plan.Add({Role::kInput, kOuter * kLength * kInner * 4});
  plan.Add({Role::kOutput, kOuter * length * kInner * 4});
  plan.steps.emplace_back(*std::move(dispatch));
  return plan;
}

// Each row times the first, under a sigmoid.
Case MapCase(const DeviceInfo& device) {
  Instruction multiply = Instruction::Of(op::Elementwise::Kind::kMultiply);
  multiply.with = 1;
  const MapJob job = {
      {.shape = {kOuter, kLength, kInner},
       .sources = {InputView({kLength * kInner, kInner, 1}),
                   InputView({kLength * kInner, 0, 1})},
       .steps = {multiply,
                 Instruction::Of(Activation{ActivationKind::kSigmoid})}},
      OutputView(kLength)};
  return {PlanOf(KernelFor(job, device), kLength), kLength,
          [](const auto& x, int64_t row, int64_t column) {
            return 1 / (1 + std::exp(-x(row, column) * x(0, column)));
          }};
}

// Each slice's transpose, times the slice.
Case MatMulCase(const DeviceInfo& device) {
  const MatMulJob job = {.shape = {kOuter, kInner, kInner},
                         .depth = kLength,
                         .a = InputView({kLength * kInner, 1, kInner}),
                         .b = InputView({kLength * kInner, kInner, 1}),
                         .to = OutputView(kInner)};
  return {PlanOf(KernelFor(job, device), kInner), kInner,
          [](const auto& x, int64_t row, int64_t column) {
            double sum = 0;
            for (int64_t k = 0; k < kLength; ++k)
              sum += x(k, row) * x(k, column);
            return sum;
          }};
}

// The largest of three rows, at stride 2.
Case PoolCase(const DeviceInfo& device) {
  constexpr int64_t kPooled = (kLength - 3) / 2 + 1;
  const PoolJob job = {.rows = AllRows(),
                       .input = {1, 1, kLength},
                       .output = {1, 1, kPooled},
                       .window = {1, 1, 3},
                       .stride = {1, 1, 2},
                       .padded_end = {1, 1, kLength}};
  return {PlanOf(KernelFor(job, device), kPooled), kPooled,
          [](const auto& x, int64_t row, int64_t column) {
            return std::max({x(2 * row, column), x(2 * row + 1, column),
                             x(2 * row + 2, column)});
          }};
}

// The sum of the rows.
Case ReduceCase(const DeviceInfo& device) {
  return {
      PlanOf(KernelFor(ReduceJob{.rows = AllRows(), .length = kLength}, device),
             1),
      1, [](const auto& x, int64_t /*row*/, int64_t column) {
        double sum = 0;
        for (int64_t k = 0; k < kLength; ++k) sum += x(k, column);
        return sum;
      }};
}

// A row between each two, halfway.
Case ResampleCase(const DeviceInfo& device) {
  constexpr int64_t kResized = 2 * kLength - 1;
  const op::Resize linear = {.interpolation = op::Interpolation::kLinear};
  ResampleJob job = {.rows = AllRows(),
                     .input = kLength,
                     .output = kResized,
                     .resize = &linear};
  job.map.slope = 0.5;
  return {PlanOf(KernelFor(job, device), kResized), kResized,
          [](const auto& x, int64_t row, int64_t column) {
            return (x(row / 2, column) + x((row + 1) / 2, column)) / 2;
          }};
}

Case TransposeCase(const DeviceInfo& device) {
  return {TransposePlan({kOuter, kLength, kInner, 4}, device), kLength,
          [](const auto& x, int64_t row, int64_t column) {
            const int64_t index = row * kInner + column;
            return x(index % kLength, index / kLength);
          }};
}

constexpr auto kCases =
    std::to_array<std::pair<std::string_view, Case (*)(const DeviceInfo&)>>({
        {"ops/map", MapCase},
        {"ops/matmul", MatMulCase},
        {"ops/pool", PoolCase},
        {"ops/reduce", ReduceCase},
        {"ops/resample", ResampleCase},
        {"prepare/transpose", TransposeCase},
    });

// Float outputs may differ in rounding, and others must be the same bytes.
absl::Status ExpectAlike(std::span<const std::byte> actual,
                         std::span<const std::byte> expected, DataType type) {
  if (!IsFloat(type)) type = DataType::kUint8;
  const size_t size = SizeOf(type);
  for (size_t at = 0; at + size <= actual.size(); at += size) {
    const auto one = actual.subspan(at, size);
    const auto other = expected.subspan(at, size);
    if (std::ranges::equal(one, other)) continue;
    const double value = Decode(other, type)[0];
    RETURN_IF_ERROR(ExpectNear(
        static_cast<int64_t>(at / size), Decode(one, type)[0], value,
        IsFloat(type) ? kSpecializedTolerance * (1 + std::abs(value)) : 0));
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<std::string_view> OperatorKernelNames() {
  std::vector<std::string_view> names;
  names.reserve(kCases.size());
  for (const auto& [name, make] : kCases) names.push_back(name);
  return names;
}

absl::StatusOr<KnownProblem> KnownOperator(std::string_view name,
                                           const DeviceInfo& device,
                                           Random& random) {
  const auto* found = std::ranges::find(
      kCases, name, [](const auto& row) { return row.first; });
  if (found == kCases.end()) {
    return absl::InternalError(absl::StrCat(name, " has no known problem"));
  }
  Case c = found->second(device);
  const auto x = std::make_shared<const KnownTensor>(KnownTensor::Uniform(
      DataType::kFloat32, kOuter * kLength * kInner, -1, 1, random));
  KnownProblem known{.inputs = {x}};
  ASSIGN_OR_RETURN(known.plan, std::move(c.plan));
  known.judge = [x, length = c.length, expected = c.expected](
                    std::span<const std::vector<std::byte>> outputs) {
    const std::vector<double> y = Decode(outputs[0], DataType::kFloat32);
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      const auto slice = [&](int64_t row, int64_t column) {
        return (*x)[(i / kInner / length * kLength + row) * kInner + column];
      };
      RETURN_IF_ERROR(
          ExpectNear(i, y[i], expected(slice, i / kInner % length, i % kInner),
                     kTolerance));
    }
    return absl::OkStatus();
  };
  return known;
}

KnownProblem KnownSpecialization(const Program& program,
                                 const Dispatch& generic, Random& random) {
  KnownProblem known;
  Plan& plan = known.plan;
  std::array steps = {generic, generic};
  SpecializeOperator(steps[1]);
  for (size_t i = 0; i < generic.bindings.size(); ++i) {
    const int64_t bytes =
        RoundUp(program.buffers[generic.bindings[i].buffer].bytes, 2);
    // Such float16 values are moderate ones when read as any other type too.
    known.inputs.push_back(std::make_shared<KnownTensor>(
        KnownTensor::Uniform(DataType::kFloat16, bytes / 2, 1, 1.9, random)));
    const BufferId input = plan.Add({Role::kInput, bytes, static_cast<int>(i)});
    for (int form = 0; form < std::ssize(steps); ++form) {
      BufferId& bound = steps[form].bindings[i].buffer;
      bound = input;
      if (!generic.bindings[i].writes) continue;
      // A step may write only a part of its buffer.
      bound = plan.Add({Role::kOutput, bytes, form});
      plan.steps.emplace_back(Copy{.from = input, .to = bound, .run = bytes});
    }
  }
  plan.steps.insert(plan.steps.end(), steps.begin(), steps.end());
  known.judge = [type = OutputTypeOf(generic)](
                    std::span<const std::vector<std::byte>> outputs) {
    return outputs[1] == outputs[0] ? absl::OkStatus()
                                    : ExpectAlike(outputs[1], outputs[0], type);
  };
  return known;
}

}  // namespace convd
