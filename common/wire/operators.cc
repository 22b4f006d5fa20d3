#include "common/wire/operators.h"

#include <cmath>
#include <vector>

#include "common/status_macros.h"
#include "common/wire/descriptors.h"

namespace convd {
namespace {

// Reads fields, and keeps the first error, so that a descriptor can be written
// as one expression.
class Reader {
 public:
  explicit Reader(int shape_inputs) : shape_inputs_(shape_inputs) {}

  const absl::Status& status() const { return status_; }

  Operation Read(const v1::Operator& proto) {
    switch (proto.kind_case()) {
      case v1::Operator::kConstant:
        return op::Literal{Keep(FromProto(proto.constant(), "constant"))};
      case v1::Operator::kElementwise:
        return Read(proto.elementwise());
      case v1::Operator::kPool:
        return Read(proto.pool());
      case v1::Operator::kNormalization:
        return Read(proto.normalization());
      case v1::Operator::kLocalResponseNorm:
        return Read(proto.local_response_norm());
      case v1::Operator::kReduction:
        return Read(proto.reduction());
      case v1::Operator::kMatMul:
        return op::MatMul{};
      case v1::Operator::kConcat:
        return op::Concat{proto.concat().axis()};
      case v1::Operator::kSlice:
        return Read(proto.slice());
      case v1::Operator::kPad:
        return Read(proto.pad());
      case v1::Operator::kResize:
        return Read(proto.resize());
      case v1::Operator::kDepthToSpace:
        return Read(proto.depth_to_space());
      case v1::Operator::kReshape:
        return op::Reshape{Sizes(proto.reshape().shape())};
      case v1::Operator::kExpand:
        return op::Expand{Sizes(proto.expand().shape())};
      case v1::Operator::kRange:
        return Read(proto.range());
      case v1::Operator::kTranspose:
        return op::Transpose{List(proto.transpose().axes())};
      case v1::Operator::kCast:
        return op::Cast{Type(proto.cast().dtype()), proto.cast().wrap()};
      default:
        status_.Update(Invalid("op has no kind"));
        return {};
    }
  }

 private:
  template <typename T>
  T Keep(absl::StatusOr<T> result) {
    status_.Update(result.status());
    return std::move(result).value_or(T{});
  }

  template <typename Enum>
  Enum Choice(int value, int last, std::string_view field) {
    return Keep(EnumFromProto<Enum>(value, last, field));
  }

  template <typename Enum>
  Enum Required(int value, int last, std::string_view field) {
    if (value == 0) status_.Update(Invalid(field, " is not set"));
    return Choice<Enum>(value, last, field);
  }

  DataType Type(v1::DataType type) {
    return Required<DataType>(type, v1::DataType_MAX, "dtype");
  }

  Layout LayoutOf(v1::Layout layout) {
    return Keep(FromProto(layout, "layout"));
  }

  float Finite(float value, std::string_view field) {
    if (!std::isfinite(value)) {
      status_.Update(Invalid(field, " is ", value, ", but must be finite"));
    }
    return value;
  }

  bool FitsRank(int count) {
    if (count > kMaxRank) {
      status_.Update(Invalid("a list has ", count,
                             " values, but a tensor has at most ", kMaxRank,
                             " axes"));
    }
    return count <= kMaxRank;
  }

  Shape List(const google::protobuf::RepeatedField<int64_t>& values) {
    return FitsRank(values.size()) ? ToVector(values) : Shape{};
  }

  SizeTerm Read(const v1::SizeTerm& term) {
    if (term.has_number()) return term.number();
    if (!term.has_dimension()) {
      return Required<SizeOperation>(term.operation(), v1::SizeOperation_MAX,
                                     "the term of a size");
    }
    const int input = term.dimension().input();
    if (input < 0 || input >= shape_inputs_) {
      status_.Update(Invalid("a size measures input ", input,
                             ", but shape_inputs has ", shape_inputs_));
    }
    return Dimension{input, term.dimension().axis()};
  }

  Size Read(const v1::Size& proto) {
    if (proto.terms().empty()) return {proto.value()};
    if (std::cmp_greater(proto.terms_size(), kMaxSizeTerms)) {
      status_.Update(absl::ResourceExhaustedError(
          absl::StrCat("a size has ", proto.terms_size(),
                       " terms, which passes the limit of ", kMaxSizeTerms)));
      return {};
    }
    Size size;
    int depth = 0;
    for (const v1::SizeTerm& term : proto.terms()) {
      size.push_back(Read(term));
      const auto* operation = std::get_if<SizeOperation>(&size.back());
      if (operation == nullptr) {
        ++depth;
      } else if (!IsUnary(*operation)) {
        --depth;
      }
      if (depth < 1) break;
    }
    if (depth != 1) {
      status_.Update(
          Invalid("a size's terms must give one number, in postfix order"));
    }
    return size;
  }

  std::vector<Size> Sizes(
      const google::protobuf::RepeatedPtrField<v1::Size>& protos) {
    std::vector<Size> sizes;
    if (!FitsRank(protos.size())) return sizes;
    for (const v1::Size& proto : protos) sizes.push_back(Read(proto));
    return sizes;
  }

  op::Elementwise Read(const v1::Elementwise& p) {
    return {.kind = Required<op::Elementwise::Kind>(
                p.kind(), v1::ElementwiseKind_MAX, "kind"),
            .axis = p.has_axis() ? std::optional(p.axis()) : std::nullopt};
  }

  op::Pool Read(const v1::Pool& p) {
    return {
        .kind = Required<op::Pool::Kind>(p.kind(), v1::PoolKind_MAX, "kind"),
        .layout = LayoutOf(p.layout()),
        .window = List(p.window()),
        .strides = List(p.strides()),
        .dilations = List(p.dilations()),
        .padding_mode = Choice<PaddingMode>(
            p.padding_mode(), v1::PaddingMode_MAX, "padding_mode"),
        .pads_before = List(p.pads_before()),
        .pads_after = List(p.pads_after()),
        .rounding =
            Choice<Rounding>(p.rounding(), v1::Rounding_MAX, "rounding"),
        .count_padding = p.count_padding()};
  }

  op::Normalization Read(const v1::Normalization& p) {
    return {.kind = Required<op::Normalization::Kind>(
                p.kind(), v1::NormalizationKind_MAX, "kind"),
            .first_axis = p.first_axis(),
            .last_axis = p.last_axis(),
            .epsilon = Finite(p.epsilon(), "epsilon")};
  }

  op::LocalResponseNorm Read(const v1::LocalResponseNorm& p) {
    return {.layout = LayoutOf(p.layout()),
            .size = p.size(),
            .alpha = Finite(p.alpha(), "alpha"),
            .beta = Finite(p.beta(), "beta"),
            .bias = Finite(p.bias(), "bias")};
  }

  op::Reduction Read(const v1::Reduction& p) {
    return {.kind = Required<op::Reduction::Kind>(
                p.kind(), v1::ReductionKind_MAX, "kind"),
            .axes = List(p.axes()),
            .keep_axes = p.keep_axes(),
            .last_index = p.last_index()};
  }

  op::Slice Read(const v1::Slice& p) {
    return {.axes = List(p.axes()),
            .starts = Sizes(p.starts()),
            .ends = Sizes(p.ends()),
            .steps = List(p.steps()),
            .split_totals = Sizes(p.split_totals())};
  }

  op::Pad Read(const v1::Pad& p) {
    return {.mode = Choice<op::PadMode>(p.mode(), v1::PadMode_MAX, "mode"),
            .axes = List(p.axes()),
            .before = Sizes(p.before()),
            .after = Sizes(p.after()),
            .value = p.value()};
  }

  op::Resize Read(const v1::Resize& p) {
    constexpr float kUsualCubic = -0.75F;
    return {.axes = List(p.axes()),
            .sizes = Sizes(p.sizes()),
            .scales = Sizes(p.scales()),
            .interpolation = Choice<op::Interpolation>(
                p.interpolation(), v1::Interpolation_MAX, "interpolation"),
            .coordinates = Choice<op::Coordinates>(
                p.coordinates(), v1::Coordinates_MAX, "coordinates"),
            .nearest_mode = Choice<op::NearestMode>(
                p.nearest_mode(), v1::NearestMode_MAX, "nearest_mode"),
            .cubic_coefficient =
                p.has_cubic_coefficient()
                    ? Finite(p.cubic_coefficient(), "cubic_coefficient")
                    : kUsualCubic,
            .exclude_outside = p.exclude_outside(),
            .antialias = p.antialias(),
            .region = {p.region().begin(), p.region().end()},
            .extrapolation_value = p.extrapolation_value()};
  }

  op::DepthToSpace Read(const v1::DepthToSpace& p) {
    return {.layout = LayoutOf(p.layout()),
            .block = p.block(),
            .channels_first = p.channels_first()};
  }

  op::Range Read(const v1::Range& p) {
    return {.type = Type(p.dtype()),
            .start = Read(p.start()),
            .step = Read(p.step()),
            .count = Read(p.count())};
  }

  const int shape_inputs_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Operation> OperatorFromProto(const v1::Operator& proto,
                                            int shape_inputs) {
  Reader reader(shape_inputs);
  Operation operation = reader.Read(proto);
  RETURN_IF_ERROR(reader.status());
  return operation;
}

}  // namespace convd
