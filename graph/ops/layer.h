// A convolution or a fully connected layer, with its weights. It may have a
// second input, which is added to its result.
#ifndef CONVD_GRAPH_OPS_LAYER_H_
#define CONVD_GRAPH_OPS_LAYER_H_

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include "common/layer_rules.h"
#include "common/problem.h"
#include "graph/ops/activation.h"
#include "graph/ops/common_attributes.h"

namespace convd::op {

inline constexpr auto kWeightLayouts = std::to_array<Named<WeightLayout>>({
    {WeightLayout::kOihw, "oihw"},
    {WeightLayout::kOhwi, "ohwi"},
    {WeightLayout::kHwio, "hwio"},
});

// It has no Evaluate: the host is far too slow for a layer.
struct Layer : convd::Layer {
  static constexpr std::string_view kType = "layer";

  BySlot<absl::Cord> data;  // For each of `constants`.
  bool add_after_activation = false;
  std::optional<IntegerSum> integer_sum;  // If quantized, with a second input.

  bool adds_last() const { return add_after_activation || integer_sum; }

  void Set(Slot slot, ConstantTensor tensor) {
    constants[slot] = std::move(tensor.desc);
    data[slot] = std::move(tensor.data);
  }

  void Attributes(AttributeCodec& a) {
    if (a.reads() && a.Has("fully_connected")) operation = FullyConnected{};
    if (a.reads() && a.Has("quantization")) quantization.emplace();
    if (a.reads() && !a.Has(name())) {
      a.Fail(Invalid(
          "layer has no operation: set convolution or fully_connected"));
    }
    bool present = true;
    a(name(), present);
    if (auto* conv = std::get_if<Convolution>(&operation)) {
      WindowAttributes(a, "convolution.", *conv);
      a("convolution.weight_layout", conv->weight_layout, kWeightLayouts);
      a("convolution.groups", conv->groups);
      a("convolution.transposed", conv->transposed);
      a("convolution.output_padding", conv->output_padding);
    } else {
      auto& dense = std::get<FullyConnected>(operation);
      a("fully_connected.trained_layout", dense.trained_layout, kLayouts);
      a("fully_connected.feature_shape", dense.feature_shape);
    }
    a("layout", layout, kLayouts);
    for (const auto& [slot, field] : kSlots) {
      std::optional<ConstantTensor> tensor;
      if (constants[slot]) {
        tensor = {*constants[slot], data[slot].value_or(absl::Cord())};
      }
      a(field, tensor);
      if (tensor) Set(slot, *std::move(tensor));
    }
    if (a.reads() || activation.kind != ActivationKind::kIdentity) {
      a("activation", present);
      ActivationAttributes(a, "activation.", activation);
    }
    if (quantization) {
      if (a.reads()) quantization->input_scale = quantization->output_scale = 0;
      a("quantization", present);
      a("quantization.input_scale", quantization->input_scale);
      a("quantization.input_zero_point", quantization->input_zero_point);
      a("quantization.output_scale", quantization->output_scale);
      a("quantization.output_zero_point", quantization->output_zero_point);
    }
    a("add_after_activation", add_after_activation);
    if (a.reads() && a.Has("integer_sum")) integer_sum.emplace();
    if (integer_sum) {
      a("integer_sum", present);
      a("integer_sum.own_gain", integer_sum->own_gain);
      a("integer_sum.residual_gain", integer_sum->residual_gain);
      a("integer_sum.shift", integer_sum->shift);
      a("integer_sum.low", integer_sum->low);
    }
    a("fast_math", fast_math);
    a("algorithm", algorithm);
    if (algorithm == "auto") algorithm.clear();
  }

  const Convolution* convolution() const {
    return std::get_if<Convolution>(&operation);
  }
  std::string_view name() const {
    return convolution() != nullptr ? "convolution" : "fully_connected";
  }
  Arity arity() const {
    return integer_sum ? Arity{2, 2} : Arity{1, quantization ? 1 : 2};
  }

  absl::Status Validate() const {
    if (!integer_sum) return ValidateLayer(*this);
    if (!quantization) return Invalid("integer_sum needs quantization");
    const auto [own_gain, residual_gain, shift, low] = *integer_sum;
    if (!std::isfinite(256 * (std::abs(own_gain) + std::abs(residual_gain)) +
                       std::abs(shift) + std::abs(low))) {
      return Invalid("integer_sum must keep every sum finite");
    }
    return ValidateLayer(*this);
  }

  absl::StatusOr<TensorType> Infer(const Operands& in) const {
    TensorType out{in[0].element};
    if (IsFixed(in[0].shape)) {
      ASSIGN_OR_RETURN(const Resolved resolved, Resolve(*this, in[0].desc()));
      out.shape = Symbolic(resolved.output.shape);
    } else {
      ASSIGN_OR_RETURN(out.shape, FreeOutputShape(in[0]));
    }
    if (quantization && !integer_sum) {
      out.quantization = {quantization->output_scale,
                          quantization->output_zero_point};
    }
    if (in.size() == 1) return out;
    if (!integer_sum) {
      ASSIGN_OR_RETURN(out.element, in.CommonFloat());
    } else if (in[1].element != out.element) {
      return Invalid("the second input is ", Name(in[1].element),
                     ", but the first is ", Name(out.element));
    }
    ASSIGN_OR_RETURN(out.shape, Broadcast(out.shape, in[1].shape));
    return out;
  }

  double Operations(const Operands& in, const TensorDesc& /*output*/) const {
    return Resolve(*this, in[0].desc())->problem.flops();
  }

  Precision precision(const Node& /*node*/) const {
    if (activation.kind == ActivationKind::kSqrt) return {.exact_inputs = {0}};
    return {};
  }

  BatchAnswer Batch(const BatchQuery& query) const {
    if (query.input == 1) return query.Broadcasts();
    if (query.from.axis != 0) return std::nullopt;
    // A residual may have more axes than the layer's own output.
    return query.MovesTo(std::ssize(query.output) - 2 -
                         FilterShapeOf(*this).rank);
  }

 private:
  // Resolve stays the only judge. It gets examples for the free sizes, which
  // the layer accepts if it accepts any.
  absl::StatusOr<SymbolicShape> FreeOutputShape(const TensorType& input) const {
    const FilterShape filter = FilterShapeOf(*this);
    const Convolution* conv = convolution();
    const int first = FirstSpatialAxis(layout);
    const bool fits =
        conv != nullptr ? input.rank() == filter.rank + 2 : input.rank() >= 2;
    Shape example = ToShape(input.shape, 1);
    SymbolicShape shape(filter.rank + 2, input.shape[0]);
    shape[ChannelAxis(layout, filter.rank + 2)] = filter.all_out_channels;
    convd::Layer probe = *this;
    if (fits && conv != nullptr) {
      const int channels = ChannelAxis(layout, input.rank());
      if (!input.shape[channels].fixed()) {
        example[channels] = filter.all_in_channels;
      }
      for (int i = 0; i < filter.rank; ++i) {
        const Dim& size = input.shape[first + i];
        const int64_t window = (filter.filter[3 - filter.rank + i] - 1) *
                                   At(conv->dilations, i, 1) +
                               1;
        const int64_t pads =
            At(conv->pads_before, i, 0) + At(conv->pads_after, i, 0);
        if (!size.fixed()) example[first + i] = window + pads;
        shape[first + i] = ConvolvedSize(*conv, i, size, window - pads);
      }
    } else if (fits && !Product(std::span(input.shape).subspan(1)).fixed()) {
      example = {1, filter.all_in_channels};
      probe.operation = FullyConnected{.trained_layout = layout};
    }
    const absl::Status status =
        Resolve(probe, {input.element, example}).status();
    // An example may pass a limit that smaller requests keep.
    if (status.ok() || (fits && absl::IsResourceExhausted(status)))
      return shape;
    return absl::Status(
        status.code(),
        absl::StrCat(status.message(), " (with examples for free sizes)"));
  }

  // `overhang` is the window less the padding on both sides.
  static Dim ConvolvedSize(const Convolution& conv, int index, const Dim& input,
                           int64_t overhang) {
    const int64_t step = At(conv.strides, index, 1);
    const bool same = conv.padding_mode != PaddingMode::kExplicit;
    if (conv.transposed) {
      return same ? input * step
                  : (input - 1) * step + overhang +
                        At(conv.output_padding, index, 0);
    }
    if (same) return FloorDiv(input - 1, step) + 1;
    const int64_t nudge = conv.rounding == Rounding::kCeil ? step - 1 : 0;
    return FloorDiv(input - overhang + nudge, step) + 1;
  }
};

}  // namespace convd::op

#endif  // CONVD_GRAPH_OPS_LAYER_H_
