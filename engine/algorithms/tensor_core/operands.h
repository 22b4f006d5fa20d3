// Brings a problem's input and weights into the form that tensor cores read.
#ifndef CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_OPERANDS_H_
#define CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_OPERANDS_H_

#include <cstdint>
#include <vector>

#include "engine/algorithms/parts/layer_kernel.h"

namespace convd::tensor_core {

inline constexpr int kChunkBytes = 16;
inline constexpr int kStepChunks = 8;
// A tile reads its full width of weights, even where the layer is narrower.
inline constexpr int kMaxTileColumns = 256;
// The kernel of Form::kSmall takes this many chunks of a tap at a time.
inline constexpr int kUnitChunks = 4;

enum class Form : uint8_t {
  kPlain,
  // Small groups share a step: see shaders/tensor_core/bundle.h.
  kBundled,
  // Exact float32 as float16 parts: see shaders/tensor_core/scaled.h.
  kScaled,
  // Each plane of a 3-D filter starts a step, as the persistent loop needs.
  kByPlane,
  // 8-bit outputs in runs of 16 bytes, for the persistent loop.
  kWide,
  // The weights are in the order of a warp's registers: see
  // shaders/tensor_core/small.kernel.
  kSmall,
  // The input stays as it is, and a sum's terms have no gaps: see
  // shaders/tensor_core/stem.kernel.
  kStem,
};

// Those that a problem can take.
std::vector<Form> FormsOf(const Problem& problem);

struct Operands {
  Form form = Form::kPlain;
  // The problem as the GEMM's loader sees it: NHWC, in whole chunks.
  Problem view;
  BufferId input = kInputBuffer;
  PreparedWeights weights;

  int64_t in_chunks = 1;  // Of a group, under one tap.
  int64_t steps = 1;
  int64_t planes = 1;  // Parts of the reduction that are padded to whole steps.
  int64_t columns_padded = 0;
  int bundle = 1;  // Groups that the view takes for one.
  int parts = 1;   // 2 where float32 is split into high and low TF32 parts.
  int run = 1;     // Neighbouring quads of output channels in one work item.
  // If scaled: where the float32 weights and the filters' scales lie, in
  // chunks.
  int64_t exact_at = 0;
  int64_t scales_at = 0;

  bool scaled() const { return form == Form::kScaled; }
  // What a step multiplies, counted in steps of one product for each term.
  double products() const { return scaled() ? 1.5 : parts == 2 ? 3 : 1; }
};

// The padding of the input, as it is stored.
int PaddingByte(const Problem& problem);

// Adds the preparation, and a step that gathers the input if it needs one.
Operands AddOperands(Plan& plan, const Problem& problem, Form form,
                     const DeviceInfo& device);

}  // namespace convd::tensor_core

#endif  // CONVD_ENGINE_ALGORITHMS_TENSOR_CORE_OPERANDS_H_
