#include "graph/ops/kernel_weights.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace convd::op {
namespace {

// Each pass is a trip through memory, so the kernel must have this many times
// the taps of all its passes.
constexpr int64_t kLeastSaving = 3;
// How far a weight may lie from its product, in roundings of its type. That is
// under half of the first accuracy bound's second term.
constexpr double kFloat32Steps = 6;
constexpr double kFloat64Steps = 40;
// Of the sum of the magnitudes. A smaller sum cannot be told from 0.
constexpr double kLeastSum = 1e-6;

// Scales the weights that meet the marks of valid cells to a sum of 1.
absl::Status NormalizeMarks(HostTensor& weights, int64_t taps) {
  for (int64_t first = taps; first < weights.size(); first += 2 * taps) {
    double sum = 0;
    double norm = 0;
    for (int64_t i = first; i < first + taps; ++i) {
      sum += weights.Number(i);
      norm += std::abs(weights.Number(i));
    }
    if (std::abs(sum) <= kLeastSum * norm) {
      return Invalid(
          "the kernel sums to about 0, so it cannot interpolate NaN or masked "
          "values");
    }
    for (int64_t i = first; i < first + taps; ++i) {
      weights.Set(i, weights.Number(i) / sum);
    }
  }
  return absl::OkStatus();
}

// Fills one group of `passes` with the lines through its largest weight, and
// says whether their product gives all its weights.
bool SeparateGroup(const HostTensor& weights, int64_t group,
                   std::vector<HostTensor>& passes) {
  const Shape taps(weights.shape().begin() + 1, weights.shape().end());
  const Shape strides = BroadcastStrides(taps, taps.size());
  const int64_t count = weights.size() / weights.shape()[0];
  const auto weight = [&](int64_t i) {
    return weights.Number(group * count + i);
  };
  int64_t pivot = 0;
  for (int64_t i = 1; i < count; ++i) {
    if (std::abs(weight(i)) > std::abs(weight(pivot))) pivot = i;
  }
  if (weight(pivot) == 0) return true;
  const auto place = [&](int64_t i, size_t axis) {
    return i / strides[axis] % taps[axis];
  };
  // The first pass has the scale, and the others a peak of 1.
  const auto factor = [&](size_t axis, int64_t tap) {
    return weight(pivot + (tap - place(pivot, axis)) * strides[axis]) /
           (axis == 0 ? 1 : weight(pivot));
  };
  const bool narrow = weights.desc.type == DataType::kFloat32;
  const double tolerance =
      narrow ? kFloat32Steps * 0x1p-24 : kFloat64Steps * 0x1p-53;
  const double underflow = narrow ? std::numeric_limits<float>::min()
                                  : std::numeric_limits<double>::min();
  for (int64_t i = 0; i < count; ++i) {
    double product = 1;
    for (size_t axis = 0; axis < taps.size(); ++axis) {
      product *= factor(axis, place(i, axis));
    }
    if (std::abs(product - weight(i)) >
        tolerance * std::abs(weight(i)) +
            underflow * std::min(std::abs(weight(pivot)), 1.0)) {
      return false;
    }
  }
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    for (int64_t tap = 0; tap < taps[axis]; ++tap) {
      passes[axis].Set(group * taps[axis] + tap, factor(axis, tap));
    }
  }
  return true;
}

}  // namespace

absl::StatusOr<HostTensor> LayOutWeights(const HostTensor& kernel,
                                         const KernelPlacement& placed,
                                         bool flips, DataType type,
                                         bool checks_sums) {
  const Filter& filter = placed.filter;
  TensorDesc desc{type, placed.taps};
  const int64_t taps = desc.elements();
  desc.shape.insert(desc.shape.begin(), filter.groups());
  HostTensor weights = HostTensor::Zeros(desc);
  Shape sizes = filter.group_sizes;
  sizes.insert(sizes.end(), placed.taps.begin(), placed.taps.end());
  const int64_t image_parts = filter.image_parts();
  const int64_t parts = filter.kernel_parts() * image_parts;
  ForEachElement(sizes, [&](int64_t index, const Shape& place) {
    const int64_t from = Dot(place, placed.strides);
    const int64_t tap = flips ? taps - 1 - index % taps : index % taps;
    for (int64_t part = 0; part < parts; ++part) {
      const int64_t to = (index / taps * parts + part) * taps + tap;
      if (!filter.complex_kernel) {
        weights.Copy(to, kernel, from);
        continue;
      }
      // With a complex image, the result's real part has the weights (re, -im)
      // and its imaginary part (im, re).
      const bool to_imaginary = part / image_parts == 1;
      const bool of_imaginary = part % image_parts == 1;
      const double imaginary = kernel.Number(from + 1) * (flips ? 1 : -1);
      weights.Set(to, to_imaginary == of_imaginary ? kernel.Number(from)
                      : to_imaginary               ? imaginary
                                                   : -imaginary);
    }
  });
  if (filter.interpolate_nan && checks_sums) {
    RETURN_IF_ERROR(NormalizeMarks(weights, taps));
  }
  return weights;
}

HostTensor Flipped(const HostTensor& weights) {
  HostTensor flipped = HostTensor::Zeros(weights.desc);
  const int64_t taps = weights.size() / weights.shape()[0];
  for (int64_t i = 0; i < weights.size(); ++i) {
    flipped.Copy(i, weights, i + taps - 1 - 2 * (i % taps));
  }
  return flipped;
}

std::vector<HostTensor> Separated(const HostTensor& weights) {
  const Shape& shape = weights.shape();
  const int64_t lines = std::reduce(shape.begin() + 1, shape.end());
  if (!IsReal(weights.desc.type) || shape.size() < 3 ||
      weights.size() / shape[0] < kLeastSaving * lines) {
    return {};
  }
  std::vector<HostTensor> passes;
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    TensorDesc line{weights.desc.type, Shape(shape.size(), 1)};
    line.shape[0] = shape[0];
    line.shape[axis] = shape[axis];
    passes.push_back(HostTensor::Zeros(line));
  }
  for (int64_t group = 0; group < shape[0]; ++group) {
    if (!SeparateGroup(weights, group, passes)) return {};
  }
  return passes;
}

}  // namespace convd::op
