#include "graph/ops/filter.h"

#include <algorithm>
#include <functional>

#include "graph/ops/correlate_planes.h"

namespace convd::op {
namespace {

constexpr auto kModes = std::to_array<Named<ConvolveMode>>({
    {ConvolveMode::kFull, "full"},
    {ConvolveMode::kSame, "same"},
    {ConvolveMode::kValid, "valid"},
});
constexpr auto kBoundaries = std::to_array<Named<Boundary>>({
    {Boundary::kConstant, "constant"},
    {Boundary::kReflect, "reflect"},
    {Boundary::kMirror, "mirror"},
    {Boundary::kNearest, "nearest"},
    {Boundary::kWrap, "wrap"},
});
constexpr auto kMethods = std::to_array<Named<ConvolveMethod>>({
    {ConvolveMethod::kAuto, "auto"},
    {ConvolveMethod::kDirect, "direct"},
    {ConvolveMethod::kFft, "fft"},
});

bool AscendToTheEnd(const Shape& axes) {
  return std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end() &&
         (axes.empty() || (axes.front() >= -kMaxRank && axes.back() < 0));
}

}  // namespace

void FilterOptions::Attributes(AttributeCodec& a) {
  a("mode", mode, kModes);
  a("boundary", boundary, kBoundaries);
  a("method", method, kMethods);
  a("cval", cval);
  a("cval_imaginary", cval_imaginary);
  a("complex_image", complex_image);
  a("complex_kernel", complex_kernel);
  a("interpolate_nan", interpolate_nan);
  a("adds", adds);
  a("iterations", iterations);
  a("dtype", dtype);
}

absl::Status FilterOptions::Validate() const {
  if (cval_imaginary != 0 && !complex_image) {
    return Invalid("cval is complex, but the image is real");
  }
  if (complex_result() && (interpolate_nan || !IsReal(dtype))) {
    return Invalid("complex numbers need a float dtype, and no interpolation");
  }
  if (iterations < 0 || iterations > kMaxIterations) {
    return Invalid("iterations is ", iterations, ", but must be from 1 to ",
                   kMaxIterations);
  }
  if (iterations > 0 &&
      (mode != ConvolveMode::kSame || complex_result() || interpolate_nan)) {
    return Invalid(
        "Richardson-Lucy needs mode \"same\", real numbers, and no masked or "
        "interpolated values");
  }
  return absl::OkStatus();
}

void Filter::Attributes(AttributeCodec& a) {
  FilterOptions::Attributes(a);
  a("axes", axes);
  a("before", before);
  a("group_axes", group_axes);
  a("group_sizes", group_sizes);
  a("rank", rank);
  a("whole", whole);
}

absl::Status Filter::Validate() const {
  RETURN_IF_ERROR(FilterOptions::Validate());
  RETURN_IF_ERROR(NeedOneForEachAxis("before", axes.size(), {before.size()}));
  RETURN_IF_ERROR(NeedOneForEachAxis("group_sizes", group_axes.size(),
                                     {group_sizes.size()}));
  RETURN_IF_ERROR(ValidateTensor({.shape = group_sizes}, "group_sizes"));
  if (std::ssize(axes) > kMaxFilterAxes || rank < 0 || rank > kMaxRank ||
      !AscendToTheEnd(axes) || !AscendToTheEnd(group_axes) ||
      std::ranges::find_first_of(axes, group_axes) != axes.end()) {
    return Invalid("axes is ", ToString(axes), " and group_axes ",
                   ToString(group_axes), ", with rank ", rank,
                   ", but they must be negative, ascending and distinct");
  }
  return absl::OkStatus();
}

int64_t Filter::groups() const {
  return TensorDesc{.shape = group_sizes}.elements() * kernel_parts() *
         image_parts();
}

Shape Filter::Taps(const Operands& in) const {
  Shape taps(axes.size(), 1);
  for (size_t pass = 1; pass <= PassCount(in); ++pass) {
    for (size_t i = 0; i < taps.size(); ++i) {
      taps[i] += in.shape(pass)[1 + i] - 1;
    }
  }
  return taps;
}

absl::StatusOr<SymbolicShape> Filter::ImageShape(
    const TensorType& image) const {
  SymbolicShape shape = image.shape;
  if (complex_image) {
    if (shape.empty() || !shape.back().Is(2)) {
      return Invalid("a complex image must end in an axis of size 2");
    }
    shape.pop_back();
  }
  if (rank > std::ssize(shape)) {
    shape.insert(shape.begin(), rank - shape.size(), 1);
  }
  RETURN_IF_ERROR(ResolveAxes(axes, shape.size()).status());
  RETURN_IF_ERROR(ResolveAxes(group_axes, shape.size()).status());
  return shape;
}

absl::StatusOr<TensorType> Filter::ResultOf(const TensorType& image,
                                            const Shape& taps) const {
  ASSIGN_OR_RETURN(SymbolicShape shape, ImageShape(image));
  bool smaller = false;
  bool larger = false;
  for (size_t i = 0; i < axes.size(); ++i) {
    Dim& size = shape.end()[axes[i]];
    if (size.Is(0)) return Invalid("the image is empty");
    smaller = smaller || AlwaysBelow(size, taps[i]);
    larger = larger || AlwaysBelow(taps[i], size);
    if (mode == ConvolveMode::kFull) size = size + (taps[i] - 1);
    if (mode == ConvolveMode::kValid) {
      size = Max(size - taps[i], taps[i] - size) + 1;
    }
  }
  if (mode == ConvolveMode::kValid && smaller && larger) {
    return Invalid("mode is \"valid\", so one of image ", ToString(image.shape),
                   " and kernel ", ToString(taps),
                   " must be at least as large as the other on every axis");
  }
  for (size_t i = 0; i < group_axes.size(); ++i) {
    Dim& size = shape.end()[group_axes[i]];
    if (AlwaysDiffer(size, 1) && AlwaysDiffer(size, group_sizes[i])) {
      return Invalid("the image has ", size, " slices along axis ",
                     group_axes[i], " and the kernel ", group_sizes[i],
                     ", but outside axes they must be equal, or one of them 1");
    }
    size = group_sizes[i];
  }
  if (complex_result()) shape.emplace_back(2);
  return TensorType{dtype, std::move(shape)};
}

int64_t Filter::Overhang(size_t index, int64_t size, int64_t taps) const {
  if (mode == ConvolveMode::kSame) return before[index];
  return mode == ConvolveMode::kFull ? taps - 1
                                     : std::max<int64_t>(taps - size, 0);
}

absl::StatusOr<TensorType> Filter::Infer(const Operands& in) const {
  const DataType arithmetic = in[1].element;
  RETURN_IF_ERROR(CorrelatePlanes::CheckType(arithmetic));
  if (arithmetic == DataType::kFloat32 ? !IsFloat(dtype)
      : arithmetic == DataType::kInt64
          ? IsReal(dtype) || IsReal(in[0].element) || interpolate_nan ||
                iterations > 0
          : false) {
    return Invalid("this result in ", Name(dtype), " cannot be computed in ",
                   Name(arithmetic));
  }
  const size_t passes = PassCount(in);
  const size_t end = in.size() - (adds ? 1 : 0);
  for (size_t i = 1; i < end; ++i) {
    const Shape shape = in.shape(i);
    if (passes == 0 || (end - 1) % passes != 0 || in[i].element != arithmetic ||
        shape.size() != 1 + axes.size() ||
        AlwaysDiffer(in[i].shape[0], groups()) ||
        std::any_of(shape.begin() + 1, shape.end(),
                    [](int64_t taps) { return taps < 1; }) ||
        shape != in.shape(1 + (i - 1) % passes)) {
      return Invalid("the kernel's pass ", ToString(in[i]), " does not fit ",
                     groups(), " groups and ", axes.size(), " axes");
    }
  }
  const Shape taps = Taps(in);
  ASSIGN_OR_RETURN(TensorType result, ResultOf(in[0], taps));
  SymbolicShape padded = result.shape;
  if (complex_result()) padded.pop_back();
  for (size_t i = 0; i < axes.size(); ++i) {
    if (before[i] < 0 || before[i] >= taps[i]) {
      return Invalid("origin must leave the centre within the kernel");
    }
    padded.end()[axes[i]] = padded.end()[axes[i]] + (taps[i] - 1);
  }
  RETURN_IF_ERROR(in.NeedAtMost(
      "the padded image", Product(padded) * (image_parts() * kernel_parts()),
      kMaxTensorElements));
  if (adds && (in[end].element != dtype ||
               !std::ranges::equal(in[end].shape, result.shape,
                                   std::not_fn(AlwaysDiffer)))) {
    return Invalid(ToString(in[end]), " cannot be added to the result, ",
                   ToString(result));
  }
  return result;
}

double Filter::Operations(const Operands& in, const TensorDesc& output) const {
  double taps = 0;
  for (size_t pass = 1; pass <= PassCount(in); ++pass) {
    taps += static_cast<double>(in[pass].desc().elements()) /
            static_cast<double>(groups());
  }
  const int terms = image_parts() * kernel_parts() / (complex_result() ? 2 : 1);
  return 2 * taps * terms * static_cast<double>(output.elements()) *
         static_cast<double>(std::max<int64_t>(2 * iterations, 1));
}

}  // namespace convd::op
