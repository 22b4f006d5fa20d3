// Convolves or correlates an array of any type with a constant kernel, as SciPy
// does, or deconvolves it by `iterations` rounds of Richardson-Lucy. The
// messages Filter and ConvolveRequest of service.proto describe the options.
//
// The inputs are the image, the kernel, and with `adds` an array to add to the
// result. It picks the type to compute in, lays the kernel out for the device,
// and expands to `filter`.
#ifndef CONVD_GRAPH_OPS_CONVOLVE_H_
#define CONVD_GRAPH_OPS_CONVOLVE_H_

#include <optional>

#include "graph/graph.h"
#include "graph/ops/constant.h"
#include "graph/ops/filter.h"

namespace convd::op {

// Of one kernel, once it has a copy for each part of a complex number.
inline constexpr int64_t kMaxFilterWeights = int64_t{1} << 26;

// How a kernel lines up with an image.
struct KernelPlacement {
  Filter filter;
  Shape taps;  // Along filter.axes.
  // In the caller's kernel: along filter.group_axes, and then filter.axes.
  Shape strides;
};

// Whether float32 holds every value of the image's type, and any integers of
// the kernel.
bool FitsFloat32(DataType image, const Constant& kernel);

struct Convolve : FilterOptions {
  static constexpr std::string_view kType = "convolve";

  Shape axes;
  Shape origin;
  bool correlate = false;
  bool allow_rounding = false;

  void Attributes(AttributeCodec& a);
  Arity arity() const { return {adds ? 3 : 2, adds ? 3 : 2}; }
  absl::Status Validate() const;
  absl::StatusOr<TensorType> Infer(const Operands& in) const;
  absl::StatusOr<Value*> Expand(const Node& node, Inserter& add) const;

  // The shapes are those of the tensors. Without the image's, `axes` must be
  // negative, and the default is as many of the last as the kernel has.
  absl::StatusOr<KernelPlacement> Place(const std::optional<Shape>& image,
                                        Shape kernel) const;
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_CONVOLVE_H_
