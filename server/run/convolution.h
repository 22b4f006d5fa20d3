// What a Convolve request comes to: a graph, and the shape of its work.
#ifndef CONVD_SERVER_RUN_CONVOLUTION_H_
#define CONVD_SERVER_RUN_CONVOLUTION_H_

#include <vector>

#include "absl/status/statusor.h"
#include "common/tensor.h"
#include "convd/v1/service.pb.h"
#include "server/run/slabs.h"

namespace convd {

struct ImageConvolution {
  // It takes images of the request's type and rank, and of any size.
  v1::Graph graph;
  TensorDesc output;  // It may be far larger than one tensor.
  bool complex_output = false;
  std::vector<SlabAxis> axes;  // Those of the image.
  CellBytes cell_bytes;
  int64_t weights = 0;  // How many the kernels become, at most.
};

// Reads the kernels' data, but not the image's.
absl::StatusOr<ImageConvolution> ReadConvolution(
    const v1::ConvolveRequest& request);

}  // namespace convd

#endif  // CONVD_SERVER_RUN_CONVOLUTION_H_
