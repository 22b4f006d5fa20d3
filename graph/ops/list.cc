// Every operator. graph/operator.h says what a new one needs.
#include <algorithm>
#include <array>

#include "common/quote.h"
#include "graph/ops/activation.h"
#include "graph/ops/arg_sort.h"
#include "graph/ops/attention.h"
#include "graph/ops/batch_norm.h"
#include "graph/ops/cast.h"
#include "graph/ops/concat.h"
#include "graph/ops/constant.h"
#include "graph/ops/convolve.h"
#include "graph/ops/correlate_planes.h"
#include "graph/ops/cumulative.h"
#include "graph/ops/depth_to_space.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/expand.h"
#include "graph/ops/gather.h"
#include "graph/ops/grid_sample.h"
#include "graph/ops/group_norm.h"
#include "graph/ops/layer.h"
#include "graph/ops/layer_norm.h"
#include "graph/ops/local_response_norm.h"
#include "graph/ops/mat_mul.h"
#include "graph/ops/normalization.h"
#include "graph/ops/normalize_image.h"
#include "graph/ops/pad.h"
#include "graph/ops/pool.h"
#include "graph/ops/range.h"
#include "graph/ops/read_size.h"
#include "graph/ops/recurrence.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshape.h"
#include "graph/ops/resize.h"
#include "graph/ops/roi_align.h"
#include "graph/ops/rules.h"
#include "graph/ops/scatter.h"
#include "graph/ops/select.h"
#include "graph/ops/slice.h"
#include "graph/ops/split.h"
#include "graph/ops/squeeze_excite.h"
#include "graph/ops/suppress_boxes.h"
#include "graph/ops/transpose.h"

namespace convd {
namespace {

using Rules = std::shared_ptr<const OperatorRules>;

struct Entry {
  std::string_view type;
  Rules (*copy)(const void* op);
  Rules (*read)(AttributeCodec& codec);
};

template <OperatorStruct T>
constexpr Entry kEntry = {
    T::kType,
    [](const void* op) -> Rules {
      return std::make_shared<RulesOf<T>>(*static_cast<const T*>(op));
    },
    [](AttributeCodec& codec) -> Rules {
      T op{};
      op.Attributes(codec);
      return std::make_shared<RulesOf<T>>(std::move(op));
    }};

constexpr std::array kOperators = {
    kEntry<op::Activation>,     kEntry<op::Attention>,
    kEntry<op::BatchNorm>,      kEntry<op::Cast>,
    kEntry<op::Concat>,         kEntry<op::Constant>,
    kEntry<op::DepthToSpace>,   kEntry<op::Elementwise>,
    kEntry<op::Expand>,         kEntry<op::GridSample>,
    kEntry<op::GroupNorm>,      kEntry<op::Layer>,
    kEntry<op::LayerNorm>,      kEntry<op::LocalResponseNorm>,
    kEntry<op::MatMul>,         kEntry<op::Normalization>,
    kEntry<op::NormalizeImage>, kEntry<op::Pad>,
    kEntry<op::Pool>,           kEntry<op::Range>,
    kEntry<op::Reduction>,      kEntry<op::Reshape>,
    kEntry<op::Resize>,         kEntry<op::Slice>,
    kEntry<op::Split>,          kEntry<op::Transpose>,
    kEntry<op::SqueezeExcite>,  kEntry<op::ArgSort>,
    kEntry<op::Cumulative>,     kEntry<op::Gather>,
    kEntry<op::ReadSize>,       kEntry<op::Recurrence>,
    kEntry<op::RoiAlign>,       kEntry<op::Scatter>,
    kEntry<op::Select>,         kEntry<op::SuppressBoxes>,
    kEntry<op::Convolve>,       kEntry<op::CorrelatePlanes>,
    kEntry<op::Filter>,         kEntry<op::BandedMatMul>,
};

}  // namespace

Rules Operator::Wrap(std::string_view type, const void* op) {
  const auto* entry = std::ranges::find(kOperators, type, &Entry::type);
  CHECK(entry != kOperators.end()) << type << " is not in the list";
  return entry->copy(op);
}

absl::StatusOr<Operator> Operator::FromAttributes(std::string_view type,
                                                  AttributeMap attributes) {
  const auto* entry = std::ranges::find(kOperators, type, &Entry::type);
  if (entry == kOperators.end()) {
    return absl::UnimplementedError(absl::StrCat(
        "this version of convd does not know the operator ", Quote(type)));
  }
  AttributeCodec codec(attributes, AttributeCodec::Direction::kRead);
  Rules rules = entry->read(codec);
  RETURN_IF_ERROR(codec.Finish());
  return Operator(std::move(rules));
}

std::vector<std::string_view> Operator::AllTypes() {
  std::vector<std::string_view> types(kOperators.size());
  std::ranges::transform(kOperators, types.begin(), &Entry::type);
  return types;
}

}  // namespace convd
