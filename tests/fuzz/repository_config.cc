// Fuzzes the reading of a config.pbtxt and of labels, and the use of that
// configuration for a model.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string_view>

#include "graph/ops/transpose.h"
#include "graph/proto/reader.h"
#include "graph/proto/writer.h"
#include "graph/shapes.h"
#include "server/models/build_model.h"
#include "server/repository/configure.h"
#include "server/run/resize_plan.h"

namespace convd {
namespace {

// Its input "picture" is uint8 [-1, -1, -1, 3], and its output "step1" the same
// in NCHW.
const StoredModel& Transposer() {
  static const ModelPtr model = [] {
    Graph graph;
    Value* x = graph.AddInput("picture",
                              TensorDesc{DataType::kUint8, {-1, -1, -1, 3}});
    Value* y = graph.Add(op::Transpose{{0, 3, 1, 2}}, {x}).output();
    y->name = "step1";
    graph.AddOutput(y);
    return BuildModel(ModelSource(WriteGraph(graph)), {},
                      std::make_shared<MemoryMeter>())
        .value();
  }();
  return *model;
}

// Whatever is accepted must work for a request.
void CheckUsable(const TensorInterface& tensor) {
  if (tensor.reshape) {
    Shape shape = tensor.desc.shape;
    std::ranges::replace(shape, -1, 1);
    if (!Fits(Reshaped(shape, tensor.desc.shape, *tensor.reshape),
              *tensor.reshape))
      std::abort();
  }
  if (!tensor.picture || tensor.picture->is_as_decoded()) return;
  const Graph graph = ReadGraph(ResizingGraph(tensor.picture->layout)).value();
  const ResizePlan plan(*tensor.picture, {5, 7});
  const absl::Status status =
      GraphTypes::OfRequest(graph, plan.inputs()).status();
  if (!status.ok() && !absl::IsResourceExhausted(status)) std::abort();
}

}  // namespace
}  // namespace convd

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  convd::ParseLabels(text).IgnoreError();
  const auto config = convd::ParseConfig(text);
  if (!config.ok()) return 0;
  const auto versions = convd::ChooseVersions(*config, {1, 2, 7});
  if (versions.ok() && versions->empty()) std::abort();
  const auto interface = convd::Configure(convd::Transposer(), *config);
  if (!interface.ok()) return 0;
  std::ranges::for_each(interface->inputs, convd::CheckUsable);
  std::ranges::for_each(interface->outputs, convd::CheckUsable);
  return 0;
}
