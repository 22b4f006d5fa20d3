// Pools a grid of bins from each region of interest, as ONNX's RoiAlign does.
// The inputs are images, [N, C, H, W]; regions, [R, 4] of (x1, y1, x2, y2); and
// the index of each region's image, [R]. A region of no image gives zeros.
#ifndef CONVD_GRAPH_OPS_ROI_ALIGN_H_
#define CONVD_GRAPH_OPS_ROI_ALIGN_H_

#include <cmath>

#include "graph/operator.h"

namespace convd::op {

struct RoiAlign {
  static constexpr std::string_view kType = "roi_align";

  static constexpr int64_t kMostSamples = 1024;  // Along each axis of a bin.

  int64_t output_height = 1;
  int64_t output_width = 1;
  // Samples along each axis of a bin. 0 takes one for each cell of the image.
  int64_t sampling_ratio = 0;
  float spatial_scale = 1;
  bool half_pixel = false;  // Otherwise a region is at least one cell wide.
  bool takes_max = false;   // Of the weighted cells, in place of their mean.

  void Attributes(AttributeCodec& a) {
    a("output_height", output_height);
    a("output_width", output_width);
    a("sampling_ratio", sampling_ratio);
    a("spatial_scale", spatial_scale);
    a("half_pixel", half_pixel);
    a("takes_max", takes_max);
  }
  Arity arity() const { return {3, 3}; }

  absl::Status Validate() const {
    if (std::min(output_height, output_width) < 1 || sampling_ratio < 0 ||
        sampling_ratio > kMostSamples) {
      return Invalid(
          "the output's sizes must be at least 1, and sampling_ratio 0 to ",
          kMostSamples);
    }
    return NeedFinite("spatial_scale", spatial_scale);
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    RETURN_IF_ERROR(in.NeedFloat(0));
    RETURN_IF_ERROR(in.NeedFloat(1));
    if (in[0].rank() != 4 || in[1].rank() != 2 || in[2].rank() != 1 ||
        !IsInteger(in[2].element) || AlwaysDiffer(in[1].shape[1], 4) ||
        AlwaysDiffer(in[1].shape[0], in[2].shape[0])) {
      return Invalid("it takes [N, C, H, W], [R, 4] and R integers, and not ",
                     ToString(in[0].shape), ", ", ToString(in[1].shape),
                     " and ", ToString(in[2]));
    }
    for (const int axis : {2, 3}) {
      if (in[0].shape[axis].Is(0))
        return Invalid("axis ", axis, " has nothing to sample");
      RETURN_IF_ERROR(in.NeedAtMost("a sampled axis", in[0].shape[axis],
                                    kMaxIndexedAxis / 4));
    }
    return TensorType{
        in[0].element,
        {in[1].shape[0], in[0].shape[1], output_height, output_width}};
  }

  // The most samples of a bin along an axis of `cells`. It holds back only
  // regions that are more than twice as large as their image.
  int64_t MostSamples(int64_t cells, int64_t bins) const {
    return sampling_ratio > 0 ? sampling_ratio : 2 * cells / bins + 1;
  }

  double Operations(const Operands& in, const TensorDesc& output) const {
    const Shape x = in.shape(0);
    return 8 * static_cast<double>(output.elements()) *
           static_cast<double>(MostSamples(x[2], output_height) *
                               MostSamples(x[3], output_width));
  }

  Precision precision(const Node& /*node*/) const {
    return {.exact_inputs = {1}};
  }

  // The indices name images of one request.
  BatchAnswer Batch(const BatchQuery& /*query*/) const { return std::nullopt; }

  void Evaluate(const Operands& /*in*/, HostInputs x, HostTensor& y) const {
    const Shape& shape = x[0]->shape();
    ForEachElement(y.shape(), [&](int64_t index, const Shape& bin) {
      const double image = x[2]->Number(bin[0]);
      if (image < 0 || image >= static_cast<double>(shape[0])) return;
      const int64_t plane = static_cast<int64_t>(image) * shape[1] + bin[1];
      const auto rows =
          Taps(*x[1], 4 * bin[0] + 1, bin[2], output_height, shape[2]);
      const auto columns =
          Taps(*x[1], 4 * bin[0], bin[3], output_width, shape[3]);
      std::optional<double> result;
      for (const auto& [row, row_weight] : rows) {
        for (const auto& [column, weight] : columns) {
          const double term =
              row_weight * weight *
              x[0]->Number((plane * shape[2] + row) * shape[3] + column);
          result = takes_max ? std::max(result.value_or(term), term)
                             : result.value_or(0) + term;
        }
      }
      const auto samples =
          static_cast<double>(rows.size() * columns.size()) / 4;
      if (result) y.Set(index, takes_max ? *result : *result / samples);
    });
  }

 private:
  // The two cells of each sample of a bin along one axis, with their weights.
  // The region starts at element `first` of `regions`.
  std::vector<std::pair<int64_t, double>> Taps(const HostTensor& regions,
                                               int64_t first, int64_t bin,
                                               int64_t bins,
                                               int64_t cells) const {
    const double start = regions.Number(first) * spatial_scale;
    double length = regions.Number(first + 2) * spatial_scale - start;
    if (!half_pixel) length = std::max(length, 1.0);
    length /= static_cast<double>(bins);
    const auto most = static_cast<double>(MostSamples(cells, bins));
    const double count =
        sampling_ratio > 0 ? most : std::min(std::ceil(length), most);
    const auto last = static_cast<double>(cells - 1);
    std::vector<std::pair<int64_t, double>> taps;
    for (int sample = 0; sample < count; ++sample) {
      double at = start - (half_pixel ? 0.5 : 0) +
                  length * (static_cast<double>(bin) + (sample + 0.5) / count);
      const double inside = at >= -1 && at <= last + 1 ? 1 : 0;
      at = inside > 0 ? std::clamp(at, 0.0, last) : 0;
      const double below = std::floor(at);
      taps.emplace_back(below, inside * (1 - (at - below)));
      taps.emplace_back(std::min(below + 1, last), inside * (at - below));
    }
    return taps;
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_ROI_ALIGN_H_
