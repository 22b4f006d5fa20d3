// Triton's classification extension: an output's highest values, as text.
#ifndef CONVD_SERVER_INFERENCE_CLASSIFICATION_H_
#define CONVD_SERVER_INFERENCE_CLASSIFICATION_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/tensor.h"

namespace convd {

struct Classes {
  Shape shape;           // [batch, count], or [count] with no batch axis.
  std::string contents;  // BYTES: "VALUE:INDEX", and ":LABEL" if there is one.
};

// The `count` highest values of each sample, or all if there are fewer. Equal
// values keep their order, and NaN comes last.
absl::StatusOr<Classes> Classify(const TensorDesc& desc, std::string_view data,
                                 bool has_batch_axis, int64_t count,
                                 std::span<const std::string> labels);

}  // namespace convd

#endif  // CONVD_SERVER_INFERENCE_CLASSIFICATION_H_
