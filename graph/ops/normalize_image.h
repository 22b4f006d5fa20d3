// From pixels to what a network wants: (pixel * scale - mean) / std, in float32
// and in the network's layout. Its input must have a declared type.
#ifndef CONVD_GRAPH_OPS_NORMALIZE_IMAGE_H_
#define CONVD_GRAPH_OPS_NORMALIZE_IMAGE_H_

#include <algorithm>
#include <numeric>

#include "graph/graph.h"
#include "graph/ops/cast.h"
#include "graph/ops/common_attributes.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/transpose.h"

namespace convd::op {

struct NormalizeImage {
  static constexpr std::string_view kType = "normalize_image";

  Layout input_layout = Layout::kNchw;
  Layout layout = Layout::kNchw;
  double scale = 1.0 / 255;
  // One value, or one for each channel. Empty means 0 and 1.
  std::vector<float> mean;
  std::vector<float> std;

  void Attributes(AttributeCodec& a) {
    a("input_layout", input_layout, kLayouts);
    a("layout", layout, kLayouts);
    a("scale", scale);
    a("mean", mean);
    a("std", std);
  }

  absl::Status Validate() const {
    if (std::ranges::count(std, 0.0F) > 0) return Invalid("std has 0");
    if (mean.size() > 1 && std.size() > 1 && mean.size() != std.size()) {
      return Invalid("mean has ", mean.size(), " values, but std has ",
                     std.size());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    if (in[0].rank() < 3) {
      return Invalid("input.shape is ", ToString(in[0].shape),
                     ", but images need a batch axis, channels and space");
    }
    ASSIGN_OR_RETURN(TensorType out, ToLayout(in[0].rank()).Infer(in));
    Dim& channels = out.shape[ChannelAxis(layout, out.rank())];
    if (count() > 1 && !channels.Is(1) && AlwaysDiffer(channels, count())) {
      return Invalid("the images have ", channels,
                     " channels, but mean or std has ", count(), " values");
    }
    if (count() > 1) channels = count();
    return TensorType{DataType::kFloat32, std::move(out.shape)};
  }

  absl::StatusOr<Value*> Expand(const Node& node, Inserter& add) const {
    Value* x = node.inputs[0];
    if (!x->type) return Invalid("the images must have a declared shape");
    RETURN_IF_ERROR(Infer({kType, {&*x->type}}).status());
    const int rank = x->type->rank();
    std::vector<double> gains;
    std::vector<double> shifts;
    for (int64_t i = 0; i < count(); ++i) {
      const double spread = std.empty() ? 1 : std[i % std.size()];
      gains.push_back(scale / spread);
      shifts.push_back(mean.empty() ? 0 : -mean[i % mean.size()] / spread);
    }
    const TensorDesc desc{DataType::kFloat32, {count()}};
    const int axis = ChannelAxis(layout, rank);
    x = add(Cast{DataType::kFloat32}, {x});
    if (input_layout != layout) x = add(ToLayout(rank), {x});
    x = add(Elementwise{Function::kMultiply, axis},
            {x, add.Constant(desc, gains)});
    return add(Elementwise{Function::kAdd, axis},
               {x, add.Constant(desc, shifts)});
  }

 private:
  int64_t count() const {
    return std::max({std::ssize(mean), std::ssize(std), std::ptrdiff_t{1}});
  }

  Transpose ToLayout(int rank) const {
    Shape axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    if (input_layout != layout) {
      std::rotate(axes.begin() + 1,
                  layout == Layout::kNchw ? axes.end() - 1 : axes.begin() + 2,
                  axes.end());
    }
    return {axes};
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_NORMALIZE_IMAGE_H_
