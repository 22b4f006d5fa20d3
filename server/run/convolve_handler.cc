#include "server/run/convolve_handler.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "common/status_macros.h"
#include "graph/proto/tensors.h"
#include "server/run/convolution.h"
#include "server/run/model_handlers.h"

namespace convd {
namespace {

// A slab's planes and tiles take several times its own bytes on the device.
constexpr int64_t kSlabsOnADevice = 16;

// 0 is no limit.
int64_t Lower(int64_t limit, int64_t other) {
  return limit > 0 && other > 0 ? std::min(limit, other)
                                : std::max(limit, other);
}

}  // namespace

v1::SlabLimits ConvolveHandler::Tightened(v1::SlabLimits limits) const {
  limits.set_max_bytes(
      Lower(limits.max_bytes(),
            std::min(limits_.max_message_bytes, limits_.max_queue_bytes)));
  for (const v1::Device& device : engines_.LastSeen()) {
    limits.set_preferred_bytes(Lower(limits.preferred_bytes(),
                                     device.memory_bytes() / kSlabsOnADevice));
  }
  return limits;
}

absl::StatusOr<ModelPtr> ConvolveHandler::CacheModel(v1::Graph graph,
                                                     int64_t weights) {
  const int64_t bytes = weights * SizeOf(DataType::kFloat64);
  RETURN_IF_ERROR(CheckLimit("the byte count of the kernels' weights", bytes,
                             "--max-model-bytes", limits_.max_model_bytes));
  ASSIGN_OR_RETURN(ModelDraft draft, BeginModel(std::move(graph), limits_));
  ASSIGN_OR_RETURN(const Admission::Ticket ticket,
                   admission_.Admit("Convolve", bytes));
  const auto meter = std::make_shared<MemoryMeter>();
  ASSIGN_OR_RETURN(ModelSource source, std::move(draft).Finish(meter));
  ASSIGN_OR_RETURN(ModelPtr model,
                   store_.FindOrBuild(std::move(source), meter));
  RETURN_IF_ERROR(store_.Cache(model));
  return model;
}

absl::Status ConvolveHandler::Convolve(const v1::ConvolveRequest& request,
                                       Call<v1::ConvolveResponse> call) {
  ASSIGN_OR_RETURN(ImageConvolution convolution, ReadConvolution(request));
  v1::ConvolveResponse response;
  *response.mutable_output() = ToProto(convolution.output);
  response.set_complex_output(convolution.complex_output);
  const bool has_data = !request.image().data().empty();
  if (!has_data) {
    RETURN_IF_ERROR(CutIntoSlabs(convolution.axes, convolution.cell_bytes,
                                 Tightened(request.slabs()), response));
  }
  ASSIGN_OR_RETURN(
      const ModelPtr model,
      CacheModel(std::move(convolution.graph), convolution.weights));
  response.set_model_id(model->id());
  if (!has_data) {
    call.done(std::move(response));
    return absl::OkStatus();
  }
  v1::RunRequest run;
  (*run.add_inputs() = request.image()).clear_name();
  const auto reply = [response, done = std::move(call.done)](
                         absl::StatusOr<v1::RunResponse> ran) mutable {
    if (!ran.ok()) return done(ran.status());
    response.mutable_output()->Swap(ran->mutable_outputs(0));
    done(std::move(response));
  };
  return runs_.RunOn({.model = model}, run,
                     {.cancelled = std::move(call.cancelled), .done = reply});
}

}  // namespace convd
