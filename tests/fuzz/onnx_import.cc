// Fuzzes the import of ONNX files.
#include <string>
#include <string_view>

#include "graph/onnx/import.h"
#include "graph/proto/writer.h"
#include "onnx/onnx_pb.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutate.h"

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned seed) {
  return convd::MutateMessage(onnx::ModelProto(), data, size, max_size, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  absl::Cord file(std::string_view(reinterpret_cast<const char*>(data), size));
  convd::v1::Onnx options;
  options.set_compute_float16(size % 3 == 0);
  if (size % 7 == 0) options.add_images();
  const auto graph = convd::ImportOnnx(
      file, [&](const std::string& /*location*/) { return file; }, options,
      {.bytes = convd::kFuzzedModelBytes, .nodes = 256},
      std::make_shared<convd::MemoryMeter>());
  if (graph.ok()) convd::Exercise(convd::WriteGraph(*graph), {});
  return 0;
}
