// Carries out Graph.compute_float16.
#ifndef CONVD_SERVER_FOLD_FLOAT16_H_
#define CONVD_SERVER_FOLD_FLOAT16_H_

#include "absl/status/status.h"
#include "convd/v1/model.pb.h"

namespace convd {

// Rounds the float32 weights of a valid graph to float16, casts what those
// layers read, casts back the outputs that come from them, and clears the flag.
// Biases stay float32, as do the steps before the first layer. A layer stays
// float32 if float16 cannot hold its weights, or if it feeds a division, a
// logarithm, a root or an argmax with no other layer in between.
absl::Status ComputeInFloat16(v1::Graph& graph);

// Whether its result can pass float16's range for ordinary inputs. It then
// stays in float32, and so does what follows it, up to the next layer.
bool NeedsFloat32(const v1::Node& node);

}  // namespace convd

#endif  // CONVD_SERVER_FOLD_FLOAT16_H_
