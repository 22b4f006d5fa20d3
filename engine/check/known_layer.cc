#include "engine/check/known_layer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "common/status_macros.h"
#include "engine/check/host_values.h"

namespace convd {
namespace {

// The host sums about this many terms, for a random choice of the outputs.
constexpr int64_t kCheckedTerms = 1'000'000;
constexpr int64_t kFewestChecked = 32;
// Relative to the data, whose inputs and sums are all about 1.
constexpr double kFloat32Tolerance = 2e-4;
constexpr double kCoarseTolerance = 5e-3;  // For float16 and TF32.

constexpr int64_t kZerosPeriod = 1 << 16;

constexpr float kInputScale = 1.0F / 128;
constexpr float kOutputScale = 1.0F / 32;

// A known problem's inputs, after one for each Slot.
constexpr int kImage = kSlotCount;
constexpr int kResidual = kSlotCount + 1;
using Tensors = std::array<KnownTensor, kSlotCount + 2>;

constexpr int IndexOf(Slot slot) { return static_cast<int>(slot); }

double LowestOf(DataType type) { return RangeOf(type).first; }

// Of the input's buffer, with its margins.
int64_t StoredInputs(const Problem& p) {
  return p.input_bytes() / SizeOf(p.type);
}

// Keeps sums positive under a square root.
double BiasCenter(const Problem& p) {
  return p.activation.kind == ActivationKind::kSqrt && p.bias_type ? 6 : 0;
}

// With the preparations as its first steps and their constants as inputs, a
// check leaves the cache of prepared weights alone.
Plan WithoutPreparations(const Plan& layer) {
  Plan plan;
  for (Buffer buffer : layer.buffers) {
    if (buffer.role == Role::kInput) buffer.index += kImage;
    plan.Add(buffer);
  }
  for (BufferId id = 0; id < std::ssize(layer.buffers); ++id) {
    if (layer.buffers[id].role != Role::kPrepared) continue;
    plan.buffers[id].role = Role::kScratch;
    const Program& preparation = layer.preparations[layer.buffers[id].index];
    std::vector<BufferId> ids;
    for (Buffer buffer : preparation.buffers) {
      if (buffer.role == Role::kConstant) {
        buffer = {Role::kInput, buffer.bytes, IndexOf(buffer.slot)};
      }
      ids.push_back(buffer.role == Role::kOutput ? id : plan.Add(buffer));
    }
    for (const Step& step : preparation.steps) {
      RenumberBuffers(plan.steps.emplace_back(step), ids);
    }
  }
  plan.steps.insert(plan.steps.end(), layer.steps.begin(), layer.steps.end());
  return plan;
}

// Starts with zeros, from the input `index`, in the scratch that repairs read.
// Flags left there by earlier work could stand in for those of a faulty judge.
KnownTensor ClearFlags(Plan& plan, const Plan& layer, int index) {
  const BufferId zeros = plan.Add({Role::kInput, 0, index});
  int64_t most = 0;
  for (const Dispatch* step : DispatchesOf(layer)) {
    for (const Binding& binding : step->bindings) {
      if (step->guarded_us == 0 ||
          layer.buffers[binding.buffer].role != Role::kScratch)
        continue;
      const int64_t bytes = layer.buffers[binding.buffer].bytes;
      plan.steps.emplace(
          plan.steps.begin(),
          Copy{.from = zeros, .to = binding.buffer, .run = bytes});
      most = std::max(most, bytes);
    }
  }
  plan.buffers[zeros].bytes = most;
  return {DataType::kUint8, most,
          std::vector<double>(std::min(most, kZerosPeriod))};
}

// The first cell of each sample gets a bad value, which few windows hold.
KnownTensor WithBadValues(const Problem& p, const KnownTensor& ordinary,
                          KnownData data) {
  const double outlier = p.type == DataType::kFloat16 ? 1e3 : 1e8;
  // Only the second bound keeps an outlier from spoiling other windows.
  const double finite = p.window_bound ? outlier : 1;
  const bool keeps_nan = data == KnownData::kBadValues;
  const std::array bad = {
      keeps_nan ? std::numeric_limits<double>::infinity() : finite, finite,
      keeps_nan ? std::nan("") : 0, finite};
  const int64_t each = StoredInputs(p) / p.batch;
  std::vector<double> values(StoredInputs(p));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const size_t kind = i / each % bad.size();
    const bool among_zeros = kind + 1 == bad.size();
    values[i] = i % each == p.input_margins.before ? bad[kind]
                : among_zeros                      ? 0
                                                   : ordinary[i];
  }
  return {p.type, StoredInputs(p), values};
}

Tensors FloatTensors(const Problem& p, KnownData data, Random& random) {
  const double spread = 2 / std::sqrt(static_cast<double>(p.terms()));
  Tensors t;
  t[kImage] = KnownTensor::Uniform(p.type, StoredInputs(p), -1, 1, random);
  if (data != KnownData::kOrdinary)
    t[kImage] = WithBadValues(p, t[kImage], data);
  t[IndexOf(Slot::kWeights)] = KnownTensor::Uniform(
      p.weight_type, p.weight_elements(), -spread, spread, random);
  if (p.bias_type) {
    t[IndexOf(Slot::kBias)] =
        KnownTensor::Uniform(*p.bias_type, p.all_out_channels(),
                             BiasCenter(p) - 0.5, BiasCenter(p) + 0.5, random);
  }
  if (p.residual) {
    t[kResidual] = KnownTensor::Uniform(
        p.type, p.residual_bytes() / SizeOf(p.type), -1, 1, random);
  }
  t[IndexOf(Slot::kWeightScales)] =
      KnownTensor::Uniform(DataType::kFloat32, p.scale_count, 0.5, 1, random);
  return t;
}

Tensors QuantizedTensors(const Problem& p, const Quantization& quantization,
                         Random& random) {
  const auto terms = static_cast<double>(p.terms());
  // Small enough that no sum passes 32 bits.
  const double reach =
      std::clamp(std::floor(0x1p27 / (255 * terms)), 1.0, 100.0);
  const double zero =
      p.zero_point_count > 0 ? LowestOf(p.weight_type) + 128 : 0;
  const double lowest = std::max(zero - reach, LowestOf(p.weight_type));
  const double mean_weight = (lowest + zero + reach) / 2 - zero;
  const double mean_input =
      LowestOf(p.type) + 127.5 - quantization.input_zero_point;
  // The size of a sum, which the weights' scales bring to about 1.
  const double typical = std::abs(mean_input * mean_weight) * terms +
                         (74 + std::abs(mean_input)) * reach * std::sqrt(terms);
  const double scale = 1 / (typical * kInputScale);

  Tensors t;
  t[kImage] = KnownTensor::Uniform(p.type, StoredInputs(p), LowestOf(p.type),
                                   LowestOf(p.type) + 255, random);
  t[IndexOf(Slot::kWeights)] = KnownTensor::Uniform(
      p.weight_type, p.weight_elements(), lowest, zero + reach, random);
  t[IndexOf(Slot::kWeightScales)] = KnownTensor::Uniform(
      DataType::kFloat32, p.scale_count, scale / 2, scale, random);
  t[IndexOf(Slot::kWeightZeroPoints)] =
      KnownTensor::Uniform(DataType::kInt32, p.zero_point_count,
                           zero - reach / 50, zero + reach / 50, random);
  if (p.bias_type) {
    t[IndexOf(Slot::kBias)] = KnownTensor::Uniform(
        DataType::kInt32, p.all_out_channels(), (BiasCenter(p) - 0.5) * typical,
        (BiasCenter(p) + 0.5) * typical, random);
  }
  if (p.residual) {
    t[kResidual] =
        KnownTensor::Uniform(p.type, p.residual_bytes() / SizeOf(p.type),
                             LowestOf(p.type), LowestOf(p.type) + 255, random);
  }
  return t;
}

Dims Coordinates(int64_t index, const Dims& size) {
  return {index / size[kWidth] / size[kHeight] % size[kDepth],
          index / size[kWidth] % size[kHeight], index % size[kWidth]};
}

// The input cell that a tap of an output reads, or -1 for padding.
int64_t CellOf(const Problem& p, const Dims& output, const Dims& tap) {
  int64_t cell = 0;
  for (int axis = kDepth; axis <= kWidth; ++axis) {
    const int64_t at = output[axis] * p.stride[axis] +
                       tap[axis] * p.dilation[axis] - p.pad[axis];
    if (at < 0 || at % p.upsample[axis] != 0 ||
        at / p.upsample[axis] >= p.input[axis]) {
      return -1;
    }
    cell = cell * p.input[axis] + at / p.upsample[axis];
  }
  return cell;
}

struct Sum {
  double value = 0;        // Before the activation.
  double after = 0;        // What is added after it.
  double filter_norm = 0;  // |w|_1, over the taps that meet the input.
  double brightest = 0;    // The largest magnitude in the window.
};

// For the output at `index` in memory, if it had no margins.
Sum SumAt(const Problem& p, const Tensors& t, int64_t index) {
  const bool last = p.layout == Layout::kNhwc;
  const int64_t filters = p.all_out_channels();
  const int64_t cells = Volume(p.output);
  const int64_t filter = (last ? index : index / cells) % filters;
  const Dims at = Coordinates(last ? index / filters : index, p.output);
  const int64_t group = filter / p.out_channels;
  const int64_t channel_stride = last ? 1 : Volume(p.input);
  const int64_t first_input =
      p.input_margins.before +
      index / cells / filters * (StoredInputs(p) / p.batch) +
      group * p.in_channels * channel_stride;
  const WeightStrides w = p.weight_strides();
  const int64_t first_weight =
      w.offset + group * w.group + filter % p.out_channels * w.out;
  const double input_zero =
      p.quantization ? p.quantization->input_zero_point : 0;
  const double weight_zero = t[IndexOf(Slot::kWeightZeroPoints)][filter];

  Sum sum;
  for (int64_t number = 0; number < p.taps(); ++number) {
    const Dims tap = Coordinates(number, p.filter);
    const int64_t cell = CellOf(p, at, tap);
    if (cell < 0) continue;
    const int64_t inputs =
        first_input +
        cell * (last ? p.all_in_channels() + p.input_margins.total() : 1);
    const int64_t weights = first_weight + tap[kDepth] * w.taps[kDepth] +
                            tap[kHeight] * w.taps[kHeight] +
                            tap[kWidth] * w.taps[kWidth];
    for (int64_t c = 0; c < p.in_channels; ++c) {
      const double x = t[kImage][inputs + c * channel_stride] - input_zero;
      const double weight =
          t[IndexOf(Slot::kWeights)]
           [weights + c / w.in_block * w.in_outer + c % w.in_block * w.in] -
          weight_zero;
      sum.value += x * weight;
      sum.filter_norm += std::abs(weight);
      sum.brightest = std::max(sum.brightest, std::abs(x));
    }
  }
  const double scale = t[IndexOf(Slot::kWeightScales)][filter];
  if (p.scales_floats()) sum.value *= scale;
  sum.value += t[IndexOf(Slot::kBias)][filter];
  if (p.quantization) sum.value *= kInputScale * scale;
  (p.add_after_activation || p.quantization ? sum.after : sum.value) +=
      t[kResidual][p.residual_margins.Place(index, filters)];
  return sum;
}

absl::Status JudgeOutput(const Problem& p, KnownData data, const Sum& sum,
                         int64_t index, double actual) {
  using enum ActivationKind;
  const ActivationKind kind = p.activation.kind;
  // A square root has no reliable value near or below zero.
  if (kind == kSqrt && sum.value < 0.25) return absl::OkStatus();
  const double activated = Activated(p.activation, sum.value);
  if (p.quantization) {
    const auto saturated = [&](double steps) {
      return std::clamp(steps, LowestOf(p.type), LowestOf(p.type) + 255);
    };
    double steps =
        saturated(activated / kOutputScale + p.quantization->output_zero_point);
    if (const IntegerSum& s = p.integer_sum; p.residual) {
      steps = std::max<double>(
          s.own_gain * steps + s.residual_gain * sum.after + s.shift, s.low);
    }
    return ExpectNear(index, actual, saturated(steps), 1);
  }
  const double expected = activated + sum.after;
  // What other activations make of a bad value is the driver's choice.
  const bool exact = kind == kIdentity || kind == kRelu ||
                     kind == kBoundedRelu || kind == kClamp;
  const bool holds_bad_value = sum.brightest > 1 || std::isnan(sum.value);
  if (std::isinf(sum.brightest) || (holds_bad_value && !exact))
    return absl::OkStatus();

  const bool coarse = p.type == DataType::kFloat16 || p.fast_math;
  double size = 1 + std::abs(expected);
  if (data != KnownData::kOrdinary) size += sum.filter_norm * sum.brightest;
  if (kind == kSquare) size *= 1 + std::abs(sum.value);
  return ExpectNear(index, actual, expected,
                    (coarse ? kCoarseTolerance : kFloat32Tolerance) * size);
}

std::vector<int64_t> ChooseOutputs(const Problem& p, Random& random) {
  const int64_t all = p.output_elements();
  std::vector<int64_t> indices(std::min(
      all, std::max(kCheckedTerms / (p.terms() + 20), kFewestChecked)));
  // One from each of as many equal runs, and the very last.
  const int64_t run = all / std::ssize(indices);
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    indices[i] =
        i * all / std::ssize(indices) + static_cast<int64_t>(random() % run);
  }
  indices.back() = all - 1;
  return indices;
}

}  // namespace

Problem WithPlainParameters(Problem problem) {
  Activation& activation = problem.activation;
  activation.alpha = activation.kind == ActivationKind::kClamp ? -0.5F : 0.75F;
  activation.beta = 0.5F;
  if (problem.quantization) {
    // Specialized kernels depend on it, so it changes only where it does not
    // fit the type. That happens where the type is a guess, as in warming a
    // model.
    const auto lowest = static_cast<int>(LowestOf(problem.type));
    int32_t& zero_point = problem.quantization->input_zero_point;
    zero_point = std::clamp(zero_point, lowest, lowest + 255);
    problem.quantization->input_scale = kInputScale;
    problem.quantization->output_scale = kOutputScale;
    // They also depend on whether this one is odd, and the sum has a floor.
    int32_t& output_zero_point = problem.quantization->output_zero_point;
    output_zero_point = lowest + 120 + (output_zero_point & 1);
    const int floor =
        problem.integer_sum.low > static_cast<float>(lowest) ? 80 : 0;
    // With this own gain, two roundings stay within a step.
    problem.integer_sum = {0.75F, 0.25F, 3, static_cast<float>(lowest + floor)};
  }
  return problem;
}

Plan WithoutRepairs(Plan plan) {
  std::erase_if(plan.steps, [](const Step& step) {
    const auto* dispatch = std::get_if<Dispatch>(&step);
    return dispatch != nullptr && dispatch->guarded_us > 0;
  });
  return plan;
}

KnownProblem KnownLayer(const Problem& problem, const Plan& plan,
                        KnownData data, Random& random) {
  const auto tensors = std::make_shared<const Tensors>(
      problem.quantization
          ? QuantizedTensors(problem, *problem.quantization, random)
          : FloatTensors(problem, data, random));
  KnownProblem known{.plan = WithoutPreparations(plan)};
  for (const KnownTensor& tensor : *tensors)
    known.inputs.emplace_back(tensors, &tensor);
  if (data != KnownData::kOrdinary) {
    known.inputs.push_back(std::make_shared<KnownTensor>(
        ClearFlags(known.plan, plan, static_cast<int>(known.inputs.size()))));
  }
  known.judge = [=, indices = ChooseOutputs(problem, random)](
                    std::span<const std::vector<std::byte>> outputs) {
    const size_t size = SizeOf(problem.type);
    for (const int64_t index : indices) {
      const int64_t place =
          problem.output_margins.Place(index, problem.all_out_channels());
      const double actual = Decode(
          std::span(outputs[0]).subspan(place * size, size), problem.type)[0];
      RETURN_IF_ERROR(JudgeOutput(
          problem, data, SumAt(problem, *tensors, index), index, actual));
    }
    return absl::OkStatus();
  };
  return known;
}

}  // namespace convd
