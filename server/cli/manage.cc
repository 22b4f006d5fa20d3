#include "server/cli/manage.h"

#include <memory>
#include <utility>

#include "common/invalid.h"
#include "common/quote.h"
#include "graph/onnx/import.h"
#include "graph/proto/writer.h"
#include "inference/inference.pb.h"
#include "server/cli/output.h"
#include "server/cli/remote.h"
#include "server/rest/response_body.h"
#include "utf8_validity.h"

namespace convd {
namespace {

// The server has the limits that count.
constexpr OnnxLimits kGenerousLimits{.bytes = 64 * kGiB, .nodes = 1 << 20};

absl::Status Report(const Remote& remote, std::string_view verb,
                    const v1::Model& model) {
  if (remote.json) return PrintLine(ToJson(model));
  return PrintLine(absl::StrCat(verb, " ", Quote(model.name()),
                                model.id().empty() ? "" : ", with the id ",
                                model.id()));
}

absl::Status Report(const Remote& remote, std::string_view verb,
                    const std::string& name) {
  v1::Model model;
  model.set_name(name);
  return Report(remote, verb, model);
}

absl::Status ChangeRepository(const Remote& remote, std::string_view method,
                              const std::string& name) {
  inference::RepositoryModelRequest request;
  request.set_model_name(name);
  return WithConnection(remote, [&](client::Connection& connection) {
    return AskKServe<inference::Empty>(connection, method, request).status();
  });
}

v1::Onnx ImportOptions(const LoadOptions& options) {
  v1::Onnx onnx;
  onnx.set_compute_float16(options.float16);
  onnx.set_fast_math(options.fast_math);
  if (options.image_mean.empty() && options.image_std.empty() &&
      !options.image_scale)
    return onnx;
  v1::ImageInput& image = *onnx.add_images();
  image.set_layout(v1::LAYOUT_NHWC);
  image.mutable_mean()->Assign(options.image_mean.begin(),
                               options.image_mean.end());
  image.mutable_std()->Assign(options.image_std.begin(),
                              options.image_std.end());
  if (options.image_scale) image.set_scale(*options.image_scale);
  return onnx;
}

}  // namespace

absl::Status LoadModel(const LoadOptions& options) {
  if (options.model.empty() ||
      !utf8_range::IsStructurallyValid(options.model)) {
    return Invalid("the model's name must be UTF-8, and not empty");
  }
  if (options.file.empty()) {
    RETURN_IF_ERROR(
        ChangeRepository(options.remote, "RepositoryModelLoad", options.model));
    return Report(options.remote, "loaded", options.model);
  }
  // The importer finds the external files too, and gives the graph that the
  // server's would.
  ASSIGN_OR_RETURN(
      const Graph graph,
      ImportOnnxFile(options.file, kGenerousLimits,
                     std::make_shared<MemoryMeter>(), ImportOptions(options)));
  return WithClient(
      options.remote, [&](const client::Client& client) -> absl::Status {
        ASSIGN_OR_RETURN(const client::Model created,
                         client.CreateModel(WriteGraph(graph), options.model));
        v1::Model model = created.info();
        model.mutable_graph()->clear_nodes();
        return Report(options.remote, "loaded", model);
      });
}

absl::Status UnloadModel(const Remote& remote, const std::string& name) {
  RETURN_IF_ERROR(ChangeRepository(remote, "RepositoryModelUnload", name));
  return Report(remote, "unloaded", name);
}

absl::Status DeleteModel(const Remote& remote, const std::string& name) {
  RETURN_IF_ERROR(WithClient(remote, [&](const client::Client& client) {
    return client.DeleteModel(name);
  }));
  return Report(remote, "deleted", name);
}

}  // namespace convd
