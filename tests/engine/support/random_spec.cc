#include "tests/engine/support/random_spec.h"

#include <algorithm>
#include <array>

#include "engine/plan/dispatch.h"
#include "tests/engine/support/dice.h"

namespace convd::testing {
namespace {

// Channel counts that keep a family's alignment.
void DrawChannels(Dice& family, Dice& own, int64_t scale, Spec& spec) {
  const int64_t unit = family.Of<int64_t>({1, 1, 4, 16});
  const bool one_to_one = family.OneIn(5);
  const auto count = [&] {
    const int64_t most = own.OneIn(3) ? 20 * scale : 3 * scale;
    const int64_t channels =
        unit * own.In(1, std::max<int64_t>(most / unit, 2));
    return unit == 1 && channels % 4 == 0 ? channels + 1 : channels;
  };
  spec.groups = one_to_one ? count() : own.Of<int64_t>({1, 1, 1, 2, 3});
  spec.in_channels = one_to_one ? 1 : count();
  spec.out_channels = one_to_one ? 1 : count();
}

void DrawFilter(Dice& family, Dice& own, Spec& spec) {
  spec.rank = family.Of({1, 2, 2, 2, 2, 2, 3});
  spec.transposed = family.OneIn(6);
  const int64_t size = family.Of<int64_t>({1, 3, 3, 5, 0, 0});
  const int64_t stride = family.In(1, 2);
  for (int axis = 3 - spec.rank; axis < 3; ++axis) {
    const bool free = size == 0 || axis == kDepth;
    spec.filter[axis] = free ? own.In(1, spec.rank == 3 ? 3 : 9) : size;
    spec.stride[axis] = free ? own.In(1, 3) : stride;
    spec.dilation[axis] = free ? own.In(1, 3) : 1;
  }
  // Neither has a tuned form.
  if (size == 0 && spec.stride[kWidth] < 3)
    spec.dilation[kWidth] = own.In(2, 3);
}

void DrawSpace(Dice& own, int64_t scale, Spec& spec) {
  spec.same = own.OneIn(5);
  spec.ceil = !spec.transposed && own.OneIn(4);
  const std::array<int64_t, 3> most = {60 * scale, 5 * scale, 2 * scale};
  for (int axis = 3 - spec.rank; axis < 3; ++axis) {
    const int64_t window = (spec.filter[axis] - 1) * spec.dilation[axis] + 1;
    spec.input[axis] = own.In(1, most[spec.rank - 1]);
    if (spec.transposed) {
      spec.before[axis] = own.In(0, window / 2);
      spec.after[axis] = own.In(0, (window - 1) / 2);
      spec.output_padding[axis] = own.In(0, spec.stride[axis] - 1);
      continue;
    }
    // Padding may pass the window, so that some outputs see none of the input.
    spec.before[axis] = own.OneIn(4) ? 0 : own.In(0, window);
    spec.after[axis] = own.OneIn(4) ? 0 : own.In(0, window);
    spec.input[axis] +=
        std::max<int64_t>(window - 1 - spec.before[axis] - spec.after[axis], 0);
  }
}

void Embed(Dice& own, Spec& spec) {
  const int64_t run = kMarginBytes / SizeOf(spec.type);
  if (spec.algorithm == "depthwise") {
    spec.groups = RoundUp(spec.groups, run);
  } else {
    spec.groups = std::min<int64_t>(spec.groups, 2);
    spec.in_channels = RoundUp(spec.in_channels, run);
    spec.out_channels = RoundUp(spec.out_channels, run);
  }
  for (Margins* margins :
       {&spec.input_margins, &spec.output_margins, &spec.residual_margins}) {
    *margins = {run * own.In(0, 3), run * own.In(0, 3)};
  }
  spec.residual = spec.add_after_activation = true;
  if (IsQuantized(spec.type)) return;
  spec.activation = {ActivationKind::kLeakyRelu, 0.1F};
  spec.scaled = spec.algorithm != "winograd" && spec.algorithm != "fft";
}

}  // namespace

std::span<const Support> AllSupport() {
  static const auto kSupport = std::to_array<Support>({
      {"gemm"},
      {"direct"},
      {"gemv"},
      {"depthwise", true,
       [](Spec& spec) { spec.in_channels = (spec.in_channels - 1) % 8 + 1; }},
      {"winograd", false,
       [](Spec& spec) {
         spec.rank = std::max(spec.rank, 2);
         spec.filter = {1, 3, 3};
         spec.stride = spec.dilation = kOnes;
       }},
      {"fft", false},
  });
  return kSupport;
}

Spec RandomSpec(const Family& family, uint64_t member) {
  Dice shared(family.seed);
  Spec spec{.layout = family.layout,
            .type = family.type,
            .algorithm = std::string(family.support.algorithm),
            .seed = family.seed * 1000 + member};
  Dice own(spec.seed);
  spec.activation = shared.Of<Activation>(
      {{}, {}, {ActivationKind::kRelu}, {ActivationKind::kLeakyRelu, 0.1F}});
  spec.batch = own.In(1, 3);
  spec.weight_layout = static_cast<WeightLayout>(own.In(0, 2));
  spec.bias = !own.OneIn(4);
  spec.per_channel = own.OneIn(2);
  spec.symmetric = shared.OneIn(2) && family.type == DataType::kInt8;
  spec.data = own.Of({Data::kRandom, Data::kRandom, Data::kRandom,
                      Data::kPositive, Data::kFlat, Data::kEdge});
  if (family.type == DataType::kFloat32) {
    spec.magnitude = own.Of({1.0, 1.0, 1e-20, 1e20});
  }
  DrawChannels(shared, own, family.scale, spec);
  DrawFilter(shared, own, spec);
  spec.residual = shared.OneIn(3);
  family.support.narrow(spec);
  DrawSpace(own, family.scale, spec);
  if (family.embedded) Embed(own, spec);
  return spec;
}

}  // namespace convd::testing
