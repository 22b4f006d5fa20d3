// Finds the vertical edge of a small image: edges [ADDRESS]
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "convd/client.h"

namespace {

namespace cc = convd::client;

absl::Status PrintEdges(const char* address) {
  convd::v1::Layer layer;
  layer.mutable_convolution();
  *layer.mutable_weights() = cc::MakeTensor<float>({-1, 1}, {1, 1, 1, 2});
  const absl::StatusOr<cc::Model> edges =
      cc::Client(address).CreateLayer(layer);
  if (!edges.ok()) return edges.status();

  const std::vector<float> image = {0, 0, 5, 5, 1, 1, 1, 4};
  absl::StatusOr<cc::Tensor> y =
      edges->Run(cc::ViewTensor(image, {1, 1, 2, 4}));
  if (!y.ok()) return y.status();
  const auto values = cc::Values<float>(*y);
  if (!values.ok()) return values.status();
  for (const float value : *values) std::printf("%g ", value);
  std::printf("\n");
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status =
      PrintEdges(argc > 1 ? argv[1] : "127.0.0.1:50051");
  if (status.ok()) return EXIT_SUCCESS;
  std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return EXIT_FAILURE;
}
