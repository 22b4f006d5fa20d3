#include "server/cli/tune.h"

#include <unistd.h>

#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/status_macros.h"
#include "convd/v1/service.grpc.pb.h"
#include "graph/proto/reader.h"
#include "server/cli/remote.h"
#include "server/cli/requests.h"

namespace convd {
namespace {

absl::StatusOr<v1::RunRequest> MakeRequest(const TuneOptions& options,
                                           const Graph& graph,
                                           std::string_view shapes) {
  v1::RunRequest request;
  request.mutable_model()->set_name(options.model);
  request.mutable_options()->set_tune(true);
  request.mutable_options()->set_profile(true);
  ASSIGN_OR_RETURN(const auto inputs, InputsFor(graph, shapes, options.dtype));
  for (const TensorDesc& input : inputs) {
    ASSIGN_OR_RETURN(*request.add_inputs(), RandomTensor(input));
  }
  return request;
}

absl::StatusOr<Graph> FetchGraph(const TuneOptions& options,
                                 v1::ConvService::Stub& stub) {
  v1::GetModelRequest request;
  request.mutable_model()->set_name(options.model);
  v1::GetModelResponse response;
  grpc::ClientContext context;
  RETURN_IF_ERROR(
      FromGrpc(stub.GetModel(&context, request, &response), options.remote));
  return ReadGraph(response.model().graph());
}

// On a terminal only, and wiped when it goes.
class ProgressBar {
 public:
  ProgressBar(size_t done, size_t total, std::string_view label) {
    constexpr size_t kWidth = 24;
    if (!shown_) return;
    absl::FPrintF(stderr, "[%-*s] %d/%d  tuning %s", kWidth,
                  std::string(kWidth * done / total, '#'), done, total, label);
  }
  ~ProgressBar() {
    if (shown_) absl::FPrintF(stderr, "\r\033[K");
  }

 private:
  const bool shown_ = isatty(STDERR_FILENO) != 0;
};

}  // namespace

absl::Status Tune(const TuneOptions& options) {
  ASSIGN_OR_RETURN(const auto channel, Connect(options.remote));
  const auto stub = v1::ConvService::NewStub(channel);
  ASSIGN_OR_RETURN(const Graph graph, FetchGraph(options, *stub));
  v1::ListDevicesResponse listed;
  grpc::ClientContext listing;
  RETURN_IF_ERROR(
      FromGrpc(stub->ListDevices(&listing, {}, &listed), options.remote));
  const size_t total = options.shapes.size() * listed.devices_size();
  size_t done = 0;
  for (const std::string& shapes : options.shapes) {
    ASSIGN_OR_RETURN(v1::RunRequest request,
                     MakeRequest(options, graph, shapes));
    for (const v1::Device& device : listed.devices()) {
      const std::string label = absl::StrCat(shapes, " on ", device.id());
      request.mutable_options()->set_device(device.id());
      v1::RunResponse response;
      {
        const ProgressBar bar(done++, total, label);
        grpc::ClientContext context;
        RETURN_IF_ERROR(
            FromGrpc(stub->Run(&context, request, &response), options.remote));
      }
      absl::PrintF("%s: %.1f us (%s)\n", label,
                   response.report().profile().device_us(),
                   absl::StrJoin(response.report().algorithms(), ", "));
    }
  }
  return absl::OkStatus();
}

}  // namespace convd
