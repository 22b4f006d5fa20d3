#include "engine/check/known_operators.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "common/status_macros.h"
#include "engine/check/host_values.h"
#include "graph/folding.h"

namespace convd {
namespace {

constexpr double kTolerance = 1e-3;
constexpr double kFloat64Tolerance = 1e-11;
constexpr double kFloat16Tolerance = 4e-3;  // Two steps of float16.

// Float outputs may differ in rounding, and others must be the same bytes.
absl::Status ExpectAlike(std::span<const std::byte> actual,
                         std::span<const std::byte> expected, DataType type) {
  if (!IsReal(type)) type = DataType::kUint8;
  const size_t size = SizeOf(type);
  for (size_t at = 0; at + size <= actual.size(); at += size) {
    const auto one = actual.subspan(at, size);
    const auto other = expected.subspan(at, size);
    if (std::ranges::equal(one, other)) continue;
    const double value = Decode(other, type)[0];
    RETURN_IF_ERROR(ExpectNear(
        static_cast<int64_t>(at / size), Decode(one, type)[0], value,
        IsReal(type) ? kFloat16Tolerance * (1 + std::abs(value)) : 0));
  }
  return absl::OkStatus();
}

}  // namespace

KnownProblem KnownSample(const Sample& sample, const Plan& plan,
                         Random& random) {
  KnownProblem known{.plan = plan};
  std::vector<HostTensor> tensors;
  std::vector<const HostTensor*> inputs;
  tensors.reserve(sample.inputs.size());
  for (const TensorDesc& desc : sample.inputs) {
    const auto& x = *known.inputs.emplace_back(std::make_shared<KnownTensor>(
        KnownTensor::Uniform(desc.type, desc.elements(), -1, 1, random)));
    HostTensor& tensor = tensors.emplace_back(HostTensor::Zeros(desc));
    for (int64_t i = 0; i < tensor.size(); ++i) tensor.Set(i, x[i]);
    inputs.push_back(&tensor);
  }
  known.judge = [type = sample.workload.output_type(),
                 expected =
                     Folding::Of(sample.op, inputs).value().Compute()[0]](
                    std::span<const std::vector<std::byte>> outputs) {
    const double tolerance =
        type == DataType::kFloat16 || expected.desc.type == DataType::kFloat16
            ? kFloat16Tolerance
        : type == DataType::kFloat64 ? kFloat64Tolerance
                                     : kTolerance;
    const std::vector<double> y = Decode(outputs[0], type);
    for (int64_t i = 0; i < expected.size(); ++i) {
      const double value = expected.Number(i);
      RETURN_IF_ERROR(ExpectNear(i, y[i], value,
                                 tolerance * std::max(1.0, std::abs(value))));
    }
    return absl::OkStatus();
  };
  return known;
}

KnownProblem KnownAgreement(const Workload& workload, const Plan& trusted,
                            const Plan& other, Random& random) {
  KnownProblem known;
  Plan& plan = known.plan;
  const auto add_input = [&](BufferId like) {
    const int64_t bytes = RoundUp(trusted.buffers[like].bytes, 2);
    // Such float16 values are moderate ones when read as any other type too.
    known.inputs.push_back(std::make_shared<KnownTensor>(
        KnownTensor::Uniform(DataType::kFloat16, bytes / 2, 1, 1.9, random)));
    return plan.Add(
        {Role::kInput, bytes, static_cast<int>(known.inputs.size()) - 1});
  };
  std::vector<BufferId> inputs;
  inputs.reserve(workload.input_types().size());
  for (size_t index = 0; index < workload.input_types().size(); ++index) {
    inputs.push_back(add_input(InputBuffer(index)));
  }
  // A plan may write only a part of its output, so both start as this.
  const BufferId start = add_input(kOutputBuffer);
  const int64_t bytes = plan.buffers[start].bytes;
  for (const int form : {0, 1}) {
    const BufferId output = plan.Add({Role::kOutput, bytes, form});
    plan.steps.emplace_back(Copy{.from = start, .to = output, .run = bytes});
    plan.Splice(form == 0 ? trusted : other, inputs[0], output,
                {inputs.begin() + 1, inputs.end()});
  }
  known.judge = [type = workload.output_type()](
                    std::span<const std::vector<std::byte>> outputs) {
    return outputs[1] == outputs[0] ? absl::OkStatus()
                                    : ExpectAlike(outputs[1], outputs[0], type);
  };
  return known;
}

}  // namespace convd
