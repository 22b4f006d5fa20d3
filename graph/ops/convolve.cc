#include "graph/ops/convolve.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "graph/ops/kernel_weights.h"

namespace convd::op {
namespace {

// Below this, a sum in float64 errs by less than 1/2 by any algorithm.
constexpr double kLargestRoundedSum = 0x1p38;

bool FitsFloat32(DataType type) { return IsFloat(type) || SizeOf(type) <= 2; }

bool IsWhole(double x) { return x == std::floor(x) && std::abs(x) < 0x1p63; }

struct KernelFacts {
  bool whole = true;
  bool float32_rounds = false;  // One of its integers.
  double norm = 0;              // The sum of the magnitudes.
  double peak = 0;
};

KernelFacts FactsOf(const HostTensor& kernel) {
  KernelFacts facts;
  for (int64_t i = 0; i < kernel.size(); ++i) {
    const double weight = kernel.Number(i);
    facts.whole = facts.whole && (IsWhole(weight) || !IsReal(kernel.desc.type));
    facts.float32_rounds =
        facts.float32_rounds ||
        (!IsReal(kernel.desc.type) && static_cast<float>(weight) != weight);
    facts.norm += std::abs(weight);
    if (!(std::abs(weight) <= facts.peak) && !std::isnan(facts.peak)) {
      facts.peak = std::abs(weight);
    }
  }
  return facts;
}

// Sets `filter.whole`, and returns the type to compute in.
DataType ChooseArithmetic(DataType image, const KernelFacts& kernel,
                          bool allow_rounding, Filter& filter) {
  if (IsFloat(filter.dtype) &&
      (allow_rounding || (FitsFloat32(image) && !kernel.float32_rounds))) {
    return DataType::kFloat32;
  }
  filter.whole = !IsReal(filter.dtype) && !IsReal(image) && kernel.whole &&
                 IsWhole(filter.cval) && !filter.interpolate_nan &&
                 filter.iterations == 0;
  const double brightest =
      std::max(std::exp2(8 * SizeOf(image)), std::abs(filter.cval));
  return filter.whole && brightest * kernel.norm > kLargestRoundedSum
             ? DataType::kInt64
             : DataType::kFloat64;
}

}  // namespace

bool FitsFloat32(DataType image, const Constant& kernel) {
  return FitsFloat32(image) && (IsReal(kernel.tensor.desc.type) ||
                                !FactsOf(kernel.ToHost()).float32_rounds);
}

void Convolve::Attributes(AttributeCodec& a) {
  FilterOptions::Attributes(a);
  a("axes", axes);
  a("origin", origin);
  a("correlate", correlate);
  a("allow_rounding", allow_rounding);
}

absl::Status Convolve::Validate() const {
  if (allow_rounding && !IsFloat(dtype)) {
    return Invalid("allow_rounding needs a dtype of float32 or float16");
  }
  if ((mode != ConvolveMode::kSame || iterations > 0) &&
      std::ranges::count(origin, 0) != std::ssize(origin)) {
    return Invalid("origin is ", ToString(origin),
                   ", but only a convolution in mode \"same\" takes one");
  }
  return FilterOptions::Validate();
}

absl::StatusOr<KernelPlacement> Convolve::Place(
    const std::optional<Shape>& image, Shape kernel) const {
  RETURN_IF_ERROR(ValidateTensor({.shape = kernel}, "kernel"));
  if (complex_kernel) {
    if (kernel.empty() || kernel.back() != 2) {
      return Invalid("a complex kernel must end in an axis of size 2");
    }
    kernel.pop_back();
  }
  const int64_t rank =
      image ? std::max<int64_t>(std::ssize(*image) - (complex_image ? 1 : 0), 0)
      : axes.empty() ? std::ssize(kernel)
                     : kMaxRank;
  if (!image && !axes.empty() && std::ranges::max(axes) >= 0) {
    return Invalid("axes must be negative where the image has no known rank");
  }
  const auto along = axes.empty() ? AxesFrom(0, static_cast<int>(rank))
                                  : ResolveAxes(axes, rank);
  if (!along.ok()) {
    return Invalid("axes is ", ToString(axes),
                   ", but must name distinct axes of an image that has ", rank);
  }
  if (origin.size() > 1 && origin.size() != along->size()) {
    return Invalid("origin is ", ToString(origin),
                   ", but needs one number, or one for each of ", along->size(),
                   " axes");
  }
  std::map<int64_t, int64_t> origins;  // By axis, from the end.
  for (size_t i = 0; i < along->size(); ++i) {
    origins[(*along)[i] - rank] =
        origin.empty() ? 0 : origin[origin.size() == 1 ? 0 : i];
  }
  const bool compact = kernel.size() == origins.size();
  if (!compact && image && std::ssize(kernel) < rank) {
    return Invalid("the image has ", rank, " axes and the kernel has shape ",
                   ToString(kernel), ", so axes must say which ", kernel.size(),
                   " it runs along: such as axes=(0, 1) for a colour image, or "
                   "axes=(1, 2) for a stack");
  }

  KernelPlacement placed;
  Filter& filter = placed.filter;
  static_cast<FilterOptions&>(filter) = *this;
  filter.rank = std::ssize(kernel);
  const Shape strides = BroadcastStrides(kernel, kernel.size());
  Shape tap_strides;
  auto next = origins.begin();
  for (int64_t i = 0; i < std::ssize(kernel); ++i) {
    const int64_t axis = compact ? next++->first : i - std::ssize(kernel);
    const int64_t size = kernel[i];
    const int64_t stride = strides[i] * kernel_parts();
    if (!origins.contains(axis)) {
      if (size == 1) continue;
      filter.group_axes.push_back(axis);
      filter.group_sizes.push_back(size);
      placed.strides.push_back(stride);
      continue;
    }
    const int64_t shift = std::clamp(origins[axis], -size, size);
    const int64_t before = size / 2 + (correlate ? shift : -shift);
    if (before < 0 || before >= size) {
      return Invalid("origin is ", origins[axis],
                     ", which puts the centre outside the kernel's ", size,
                     " cells");
    }
    if (size == 1) continue;
    filter.axes.push_back(axis);
    filter.before.push_back(before);
    placed.taps.push_back(size);
    tap_strides.push_back(stride);
  }
  if (std::ssize(filter.axes) > kMaxFilterAxes) {
    return Invalid("kernel has shape ", ToString(kernel),
                   ", but can run along only 1 to 3 axes");
  }
  const int64_t weights =
      filter.groups() * TensorDesc{.shape = placed.taps}.elements();
  if (weights > kMaxFilterWeights) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the kernel needs ", weights, " weights, which passes the limit of ",
        kMaxFilterWeights));
  }
  placed.strides.insert(placed.strides.end(), tap_strides.begin(),
                        tap_strides.end());
  return placed;
}

absl::StatusOr<TensorType> Convolve::Infer(const Operands& in) const {
  ASSIGN_OR_RETURN(const KernelPlacement placed,
                   Place(in.shape(0), in.shape(1)));
  return placed.filter.ResultOf(in[0], placed.taps);
}

absl::StatusOr<Value*> Convolve::Expand(const Node& node, Inserter& add) const {
  const auto* constant = node.inputs[1]->From<Constant>();
  if (constant == nullptr) return Invalid("the kernel must be a constant");
  const std::optional<TensorType>& image = node.inputs[0]->type;
  ASSIGN_OR_RETURN(
      KernelPlacement placed,
      Place(image ? std::optional(ToShape(image->shape)) : std::nullopt,
            constant->tensor.desc.shape));
  Filter& filter = placed.filter;
  // A graph that is only being explained has no data.
  const bool has_data = !constant->tensor.data.empty();
  const HostTensor kernel =
      has_data ? constant->ToHost() : HostTensor::Zeros(constant->tensor.desc);
  const KernelFacts facts = FactsOf(kernel);
  const DataType arithmetic =
      ChooseArithmetic(image ? image->element : DataType::kFloat32, facts,
                       allow_rounding, filter);
  if (!(facts.peak <= (arithmetic == DataType::kFloat32
                           ? std::numeric_limits<float>::max()
                           : std::numeric_limits<double>::max()))) {
    return Invalid("kernel holds a NaN, or a value that is not finite in ",
                   Name(arithmetic), ", which would spoil every output");
  }
  if (arithmetic == DataType::kFloat32 &&
      (std::isinf(static_cast<float>(cval)) != std::isinf(cval) ||
       std::isinf(static_cast<float>(cval_imaginary)) !=
           std::isinf(cval_imaginary))) {
    return Invalid("cval is beyond the range of float32");
  }

  ASSIGN_OR_RETURN(HostTensor weights, LayOutWeights(kernel, placed, !correlate,
                                                     arithmetic, has_data));
  std::vector<HostTensor> passes;
  if (method == ConvolveMethod::kAuto) passes = Separated(weights);
  if (passes.empty()) passes.push_back(std::move(weights));
  // Richardson-Lucy blurs with the kernel, and spreads back with its mirror.
  for (size_t i = 0, count = passes.size(); iterations > 0 && i < count; ++i) {
    passes.push_back(Flipped(passes[i]));
  }
  std::vector<Value*> inputs = {node.inputs[0]};
  for (HostTensor& pass : passes) {
    inputs.push_back(
        add(Constant{{pass.desc, absl::Cord(std::move(pass.data))}}));
  }
  // Beside a wide gap the weights that remain are tiny, and a transform's error
  // is not.
  if (interpolate_nan && method == ConvolveMethod::kAuto) {
    filter.method = ConvolveMethod::kDirect;
  }
  if (adds) inputs.push_back(node.inputs[2]);
  return add(filter, std::move(inputs));
}

}  // namespace convd::op
