#include "tests/fuzz/exercise.h"

#include <algorithm>
#include <string>

#include "absl/log/check.h"
#include "common/status_macros.h"
#include "common/value_limit.h"
#include "engine/planner/planner.h"
#include "engine/regions/cover.h"
#include "server/models/build_model.h"
#include "server/models/model_draft.h"
#include "server/run/signature.h"

namespace convd {
namespace {

// Planning is slow under the sanitizers.
constexpr int kMostPlannedLayers = 3;

// The planner and Link both call the plan verifier. It may refuse a size, but
// INTERNAL says that a plan is malformed.
absl::Status PlanAndVerify(const Graph& graph,
                           std::span<const TensorDesc> inputs) {
  const DeviceInfo device = {.limits = {.group_size = 256,
                                        .group_count = 1 << 30,
                                        .local_bytes = 32 << 10,
                                        .binding_bytes = 1 << 30}};
  ASSIGN_OR_RETURN(const Covering covering, Cover(graph, inputs));
  if (std::ranges::count_if(covering.regions, [](const Region& region) {
        return region.workload.layer() != nullptr;
      }) > kMostPlannedLayers) {
    return absl::OkStatus();
  }
  const Planner planner(AllAlgorithms(), device);
  std::vector<Plan> plans;
  for (const Region& region : covering.regions) {
    ASSIGN_OR_RETURN(Ranking ranking,
                     planner.Rank(region.workload, region.algorithm));
    plans.push_back(std::move(ranking.plans[0]));
  }
  return Link(covering, std::move(plans), device).status();
}

}  // namespace

void Exercise(const v1::Graph& graph, std::vector<TensorDesc> inputs) {
  absl::StatusOr<ModelDraft> draft = ModelDraft::Begin(graph);
  if (!draft.ok() || draft->constant_bytes() > kFuzzedModelBytes) return;
  // What goes past the last constant is refused, and the rest is kept.
  draft->Append(absl::Cord(std::string(draft->constant_bytes(), '\x3c')))
      .IgnoreError();
  const auto meter = std::make_shared<MemoryMeter>();
  absl::StatusOr<ModelSource> source = std::move(*draft).Finish(meter);
  if (!source.ok()) return;
  const absl::StatusOr<ModelPtr> stored =
      BuildModel(*std::move(source), {}, meter);
  if (!stored.ok()) return;
  CHECK_EQ(meter->total_bytes, 0);
  const Graph& folded = (*stored)->model->graph;
  if (inputs.empty()) {
    for (const Value* input : folded.inputs()) {
      if (!input->declared) return;
      std::ranges::replace(inputs.emplace_back(*input->declared).shape, -1, 2);
    }
  }
  const absl::StatusOr<SignaturePtr> signature =
      InferSignature(folded, inputs, 32);
  if (!signature.ok()) return;
  for (TensorDesc output : (*signature)->outputs) {
    std::ranges::replace(output.shape, 0, 1);
    CHECK_OK(ValidateValue(output, "output"));
  }

  const absl::Status planned = PlanAndVerify(folded, inputs);
  CHECK(!absl::IsInternal(planned)) << planned;

  // The batcher cuts a batch's outputs by this rule.
  for (int64_t count = 2; count <= (*signature)->capacity; count *= 2) {
    const auto batch = InferSignature(folded, Joined(inputs, count), 1);
    // If there is an error, the requests run alone.
    CHECK(!batch.ok() ||
          (*batch)->outputs == Joined((*signature)->outputs, count));
  }
}

}  // namespace convd
