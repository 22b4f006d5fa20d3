#include "graph/passes/list.h"

#include <array>

#include "common/status_macros.h"

namespace convd {
namespace {

struct Pass {
  std::string_view name;
  absl::Status (*run)(Graph& graph, PassContext& context);
  bool optional = true;
};

constexpr auto kPasses = std::to_array<Pass>({
    {"remove_unused", pass::RemoveUnused},
    {"expand_composites", pass::ExpandComposites, false},
    {"fold_constants", pass::FoldConstants},
    {"simplify_indexing", pass::SimplifyIndexing},
    {"raise_swish", pass::RaiseSwish},
    {"raise_gelu", pass::RaiseGelu},
    {"raise_norms", pass::RaiseNorms},
    {"remove_empty_masks", pass::RemoveEmptyMasks},
    {"remove_nan_guards", pass::RemoveNanGuards},
    {"raise_attention", pass::RaiseAttention},
    {"simplify_reshapes", pass::SimplifyReshapes},
    {"sink_views", pass::SinkViews},
    // raise_attention and sink_views have made new steps on constants.
    {"fold_constants", pass::FoldConstants},
    {"fuse_norms", pass::FuseNorms},
    {"fuse_padding", pass::FusePadding},
    {"fold_affine", pass::FoldAffine},
    {"fuse_residual", pass::FuseResidual},
    {"fuse_activation", pass::FuseActivation},
    {"fuse_residual", pass::FuseResidual},  // Those after an activation.
    {"fuse_integer_sum", pass::FuseIntegerSum},
    {"raise_squeeze_excite", pass::RaiseSqueezeExcite},
    // Before float16, so that its sums of weights are rounded once.
    {"shuffle_upsampled", pass::ShuffleUpsampled},
    {"float16", pass::ComputeInFloat16},
    // A layer that stayed in float32 can now take what was kept apart from it.
    {"fuse_activation", pass::FuseActivation},
    {"shuffle_transposed", pass::ShuffleTransposed},
    {"pad_selections", pass::PadSelections},
    {"hoist_slices", pass::HoistSlices},
    // Last, since the others rely on the sizes that the graph declares.
    {"free_batch", pass::FreeBatch},
});

}  // namespace

PassNames OptionalPasses() {
  PassNames names;
  for (const Pass& pass : kPasses) {
    if (pass.optional) names.emplace(pass.name);
  }
  return names;
}

absl::Status RunPasses(Graph& graph, const PassNames& skipped,
                       PassContext& context) {
  for (const Pass& pass : kPasses) {
    if (pass.optional && skipped.contains(pass.name)) continue;
    context.pass = pass.name;
    RETURN_IF_ERROR(pass.run(graph, context));
  }
  return absl::OkStatus();
}

}  // namespace convd
