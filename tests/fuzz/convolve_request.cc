// Fuzzes the RPC Convolve: its request, the slabs and the graph that it makes.
#include "absl/log/check.h"
#include "convd/v1/service.pb.h"
#include "graph/proto/tensors.h"
#include "server/run/convolution.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutate.h"

namespace convd {
namespace {

// The slabs must stay within the image, and write each output once.
void CheckCuts(const SlabAxis& axis, const v1::AxisCuts& cuts) {
  int64_t written = 0;
  for (const v1::Cut& cut : cuts.cuts()) {
    CHECK_EQ(cut.writes().start(), written);
    written += cut.writes().count();
    for (const v1::Span& read : cut.reads())
      CHECK(read.start() >= 0 && read.start() + read.count() <= axis.size);
  }
  CHECK_EQ(written, axis.outputs);
}

}  // namespace
}  // namespace convd

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned seed) {
  return convd::MutateMessage(convd::v1::ConvolveRequest(), data, size,
                              max_size, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // More of either would only repeat work that is slow under the sanitizers.
  constexpr int64_t kMostIterations = 2;
  constexpr int64_t kMostWeights = 1 << 16;
  convd::v1::ConvolveRequest request;
  if (!request.ParseFromArray(data, static_cast<int>(size))) return -1;
  const auto read = convd::ReadConvolution(request);
  if (!read.ok()) return 0;
  convd::v1::ConvolveResponse response;
  if (CutIntoSlabs(read->axes, read->cell_bytes, request.slabs(), response)
          .ok()) {
    for (int axis = 0; axis < response.axes_size(); ++axis)
      convd::CheckCuts(read->axes[axis], response.axes(axis));
  }
  if (request.iterations() <= kMostIterations &&
      read->weights <= kMostWeights) {
    const auto image = convd::FromProto(request.image(), "image");
    if (image.ok()) convd::Exercise(read->graph, {*image});
  }
  return 0;
}
