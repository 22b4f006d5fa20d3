#include "server/repository/warm_up.h"

#include <future>
#include <memory>

#include "common/status_macros.h"
#include "server/models/model_interface.h"
#include "server/models/sample_inputs.h"
#include "server/repository/until_admitted.h"

namespace convd {
namespace {

absl::Status RunAndWait(const ModelPtr& model, const v1::RunRequest& request,
                        Handlers& handlers) {
  const auto result = std::make_shared<std::promise<absl::Status>>();
  const auto done = [result](const absl::StatusOr<v1::RunResponse>& ran) {
    result->set_value(ran.status());
  };
  RETURN_IF_ERROR(UntilAdmitted([&] {
    return handlers.runs().RunOn({.model = model}, request, {nullptr, done});
  }));
  return result->get_future().get();
}

}  // namespace

absl::Status WarmAsConfigured(const NamedModel& named, Handlers& handlers,
                              PictureReader& pictures) {
  for (const TensorInterface& input : named.interface->inputs) {
    if (input.picture) RETURN_IF_ERROR(pictures.Warm(*input.picture));
  }
  for (const std::vector<TensorDesc>& inputs : named.interface->tuned_inputs) {
    v1::RunRequest request;
    request.mutable_options()->set_tune(true);
    for (const TensorDesc& input : inputs) {
      ASSIGN_OR_RETURN(*request.add_inputs(), RandomTensor(input));
    }
    for (const v1::Device& device : handlers.engines().LastSeen()) {
      request.mutable_options()->set_device(device.id());
      RETURN_IF_ERROR(RunAndWait(named.model, request, handlers));
    }
  }
  return absl::OkStatus();
}

}  // namespace convd
