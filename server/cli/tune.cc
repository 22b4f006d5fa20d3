#include "server/cli/tune.h"

#include <unistd.h>

#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/status_macros.h"
#include "graph/proto/reader.h"
#include "server/cli/remote.h"
#include "server/models/sample_inputs.h"

namespace convd {
namespace {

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

absl::Status TuneWith(const client::Client& client,
                      const TuneOptions& options) {
  ASSIGN_OR_RETURN(const client::Model model, client.GetModel(options.model));
  ASSIGN_OR_RETURN(const Graph graph, ReadGraph(model.info().graph()));
  ASSIGN_OR_RETURN(const auto devices, client.ListDevices());
  v1::RunOptions tuning;
  tuning.set_tune(true);
  tuning.set_profile(true);
  const size_t total = options.shapes.size() * devices.size();
  size_t done = 0;
  for (const std::string& shapes : options.shapes) {
    ASSIGN_OR_RETURN(const auto descs, InputsFor(graph, shapes, options.dtype));
    client::Tensors inputs;
    for (const TensorDesc& desc : descs) {
      ASSIGN_OR_RETURN(inputs.emplace_back(), RandomTensor(desc));
    }
    for (const v1::Device& device : devices) {
      const std::string label = absl::StrCat(shapes, " on ", device.id());
      tuning.set_device(device.id());
      v1::RunResponse response;
      {
        const ProgressBar bar(done++, total, label);
        ASSIGN_OR_RETURN(response, model.Run(inputs, tuning));
      }
      absl::PrintF("%s: %.1f us (%s)\n", label,
                   response.report().profile().device_us(),
                   absl::StrJoin(response.report().algorithms(), ", "));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Tune(const TuneOptions& options) {
  return WithClient(options.remote, [&](const client::Client& client) {
    return TuneWith(client, options);
  });
}

}  // namespace convd
