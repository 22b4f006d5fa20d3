#include "engine/algorithms/tensor_core/operands.h"

#include <string_view>
#include <utility>

namespace convd::tensor_core {
namespace {

constexpr int kGatherGroupSize = 256;

int64_t ChunksOf(const Problem& problem, int64_t channels) {
  return CeilDiv(channels * SizeOf(problem.type), kChunkBytes);
}

// How many taps of a filter row share a cell: all, if that saves a third.
int64_t FoldedTaps(const Problem& problem) {
  const int64_t width = problem.filter[kWidth];
  const bool saves = 3 * ChunksOf(problem, width * problem.in_channels) <=
                     2 * width * ChunksOf(problem, problem.in_channels);
  return saves && problem.upsample[kWidth] == 1 ? width : 1;
}

// Whether two or more groups fill a step exactly, each with whole sets of the 8
// columns that a multiplication has.
bool Bundles(const Problem& problem) {
  const int64_t chunks = ChunksOf(problem, problem.in_channels);
  return !IsQuantized(problem.type) && problem.in_channels % 8 == 0 &&
         problem.out_channels == problem.in_channels && chunks < kStepChunks &&
         kStepChunks % chunks == 0 &&
         problem.groups % (kStepChunks / chunks) == 0;
}

// Whether a cell is less than a chunk, each row of a window is one run of the
// input, and a work item has registers for the whole window.
bool IsStem(const Problem& p) {
  constexpr int64_t kMostTerms = 192;
  return p.layout == Layout::kNhwc && p.type != DataType::kFloat32 &&
         p.groups == 1 && p.in_channels * SizeOf(p.type) < kChunkBytes &&
         p.terms() <= kMostTerms && p.dilation[kWidth] == 1 &&
         p.upsample == kOnes;
}

// Whether small.kernel takes its sums, and a GPU might have a compute unit for
// each of its tiles.
bool IsSmall(const Problem& p) {
  constexpr int64_t kMostOutputs = 1 << 18;
  constexpr int64_t kLeastTerms = 256;
  return p.type == DataType::kFloat16 && p.groups == 1 &&
         p.filter[kDepth] == 1 &&
         ChunksOf(p, p.in_channels) % kUnitChunks == 0 &&
         p.terms() >= kLeastTerms &&
         p.positions() * p.out_channels <= kMostOutputs;
}

Problem ViewOf(const Problem& problem, int64_t folded) {
  Problem view = problem;
  view.layout = Layout::kNhwc;
  view.in_channels = ChunksOf(problem, folded * problem.in_channels) *
                     kChunkBytes / SizeOf(problem.type);
  if (folded > 1) {
    view.input[kWidth] = problem.output[kWidth];
    view.filter[kWidth] = view.stride[kWidth] = view.dilation[kWidth] = 1;
    view.pad[kWidth] = 0;
  }
  return view;
}

BufferId AddGather(Plan& plan, const Problem& p, const Operands& operands,
                   int64_t folded, const DeviceInfo& device) {
  const bool last = p.layout == Layout::kNhwc;
  const int64_t cells = p.batch * Volume(operands.view.input);
  const int64_t chunks = cells * p.groups * operands.in_chunks;
  const BufferId gathered = plan.AddScratch(chunks * kChunkBytes);
  Dispatch kernel{.files = {"tensor_core/gather.kernel"},
                  .group_size = kGatherGroupSize,
                  .groups = CeilDiv(chunks, kGatherGroupSize)};
  kernel.Define("ELEMENT_BYTES", SizeOf(p.type))
      .Define("CHANNELS_LAST", last ? 1 : 0)
      .Define("CONTIGUOUS",
              last && p.groups == 1 && p.dilation[kWidth] == 1 ? 1 : 0)
      .Divisor("CELLS", cells)
      .Divisor("CELL_CHUNKS", p.groups * operands.in_chunks)
      .Divisor("CHUNKS", operands.in_chunks)
      .Divisor("WIDTH", operands.view.input[kWidth])
      .Divisor("ROWS", p.input[kDepth] * p.input[kHeight])
      .Divisor("CHANNELS", p.in_channels)
      .Int("IN_W", p.input[kWidth])
      .Int("BATCH_STRIDE", p.input_elements() / p.batch)
      .Int("CELL_STRIDE", last ? p.all_in_channels() : 1)
      .Int("CHANNEL_STRIDE", last ? 1 : Volume(p.input))
      .Int("FOLDED", folded)
      .Int("STRIDE", folded > 1 ? p.stride[kWidth] : 1)
      .Int("DILATION", p.dilation[kWidth])
      .Int("PAD", folded > 1 ? p.pad[kWidth] : 0)
      .Int("PADDING_BYTE", PaddingByte(p))
      .Read("src", kInputBuffer)
      .Write("dst", gathered, 4);
  kernel.estimated_us =
      EstimateUs(kernel,
                 {.instructions = 60 + 24.0 * kChunkBytes / SizeOf(p.type),
                  .round_trips = 2,
                  .bytes = static_cast<double>(
                      plan.buffers[kInputBuffer].bytes + chunks * kChunkBytes)},
                 device);
  plan.steps.emplace_back(std::move(kernel));
  return gathered;
}

void AddZeroPoint(Program& preparation, const Problem& p,
                  const PreparedWeights& weights) {
  Dispatch kernel = PrepareDispatch(
      {"prepare/raw.h", "tensor_core/zero_point.kernel"}, p.all_out_channels());
  AddRawWeights(kernel, p);
  kernel.Divisor("OUT_CHANNELS", p.out_channels)
      .Int("IN_CHANNELS", p.in_channels)
      .Int("TAPS", p.taps())
      .Int("FIRST", weights.bias_at * 4)
      .Int("PADDED", weights.runs.quads() * 4)
      .Int("ZERO_POINT",
           p.quantization.value_or(Quantization{}).input_zero_point)
      .Write("dst", kOutputBuffer);
  preparation.steps.emplace_back(std::move(kernel));
}

// A kernel over `items` work items that reads through tensor_core/weight.h.
Dispatch StartPack(std::string_view file, int64_t items, const Problem& p,
                   int64_t folded, const Operands& operands) {
  Dispatch pack =
      PrepareDispatch({"prepare/raw.h", "tensor_core/weight.h", file}, items);
  AddRawWeights(pack, p);
  pack.Int("RUN", operands.run)
      .Divisor("STEPS", operands.steps)
      .Divisor("COLUMNS_PADDED", operands.columns_padded)
      .Divisor("IN_PADDED", operands.view.in_channels)
      .Divisor("IN_CHANNELS", p.in_channels)
      .Int("OUT_CHANNELS", p.out_channels)
      .Int("GROUPS", p.groups)
      .Int("PLANE_TAPS", operands.view.taps() / operands.planes)
      .Divisor("PLANE_TERMS", operands.steps / operands.planes * kStepChunks *
                                  kChunkBytes / SizeOf(p.type))
      .Int("FOLDED", folded)
      .Int("BUNDLE", operands.bundle)
      .Write("dst", kOutputBuffer);
  return pack;
}

void AddWeights(Plan& plan, const Problem& p, int64_t folded,
                Operands& operands) {
  const Problem& view = operands.view;
  const int64_t columns = view.groups * operands.columns_padded;
  const int64_t rows = columns * operands.steps * operands.parts;
  int64_t chunks = (rows + kMaxTileColumns) * kStepChunks;
  Dispatch pack = StartPack(operands.scaled() ? "tensor_core/pack_scaled.kernel"
                                              : "tensor_core/pack.kernel",
                            chunks * 4, p, folded, operands);
  if (operands.scaled()) {
    operands.exact_at = chunks;
    operands.scales_at = operands.exact_at + rows * kStepChunks;
    chunks = operands.scales_at + columns / 4;
    pack.files.insert(pack.files.begin(), "tensor_core/scale.h");
    pack.groups = columns;
    pack.Int("EXACT_AT", operands.exact_at)
        .Int("SCALES_AT", operands.scales_at)
        .LocalUints("peak", 1);
  } else {
    pack.Int("TYPE", static_cast<int>(p.type))
        .Int("SMALL", operands.form == Form::kSmall ? 1 : 0)
        .Divisor("PARTS", operands.parts);
  }
  Program preparation = StartPreparation(p, chunks * kChunkBytes);
  preparation.steps.emplace_back(std::move(pack));
  operands.weights = FinishPreparation(std::move(preparation), p,
                                       {view.groups, view.out_channels}, plan);
  if (p.quantization)
    AddZeroPoint(plan.preparations.back(), p, operands.weights);
}

}  // namespace

int PaddingByte(const Problem& problem) {
  return problem.quantization ? problem.quantization->input_zero_point & 255
                              : 0;
}

std::vector<Form> FormsOf(const Problem& problem) {
  std::vector<Form> forms = {Form::kPlain};
  if (Bundles(problem)) forms.push_back(Form::kBundled);
  if (problem.type == DataType::kFloat32 && !problem.fast_math &&
      problem.scale_count == 0) {
    forms.push_back(Form::kScaled);
  }
  if (problem.filter[kDepth] > 1 && problem.groups == 1 &&
      ChunksOf(problem, FoldedTaps(problem) * problem.in_channels) %
              kStepChunks !=
          0) {
    forms.push_back(Form::kByPlane);
  }
  // Only after short sums do the stores matter.
  if (problem.quantization && problem.layout == Layout::kNhwc &&
      problem.out_channels % 64 == 0 && problem.terms() <= 256) {
    forms.push_back(Form::kWide);
  }
  if (IsSmall(problem)) forms.push_back(Form::kSmall);
  if (IsStem(problem)) forms.push_back(Form::kStem);
  return forms;
}

Operands AddOperands(Plan& plan, const Problem& problem, Form form,
                     const DeviceInfo& device) {
  const bool float32 = problem.type == DataType::kFloat32;
  const int64_t folded = FoldedTaps(problem);
  Operands operands{
      .form = form,
      .view = ViewOf(problem, folded),
      .in_chunks = ChunksOf(problem, folded * problem.in_channels),
      .columns_padded = RoundUp(problem.out_channels, 32),
      .parts = float32 && !problem.fast_math && form != Form::kScaled ? 2 : 1,
      .run = float32 || form == Form::kSmall ? 1
             : form == Form::kWide           ? 4
                                             : 2};

  if (form == Form::kStem) {
    // The weights are those of one wide tap.
    operands.view = ViewOf(problem, problem.taps());
    operands.view.filter = kOnes;
    operands.steps = CeilDiv(ChunksOf(problem, problem.terms()), kStepChunks);
    AddWeights(plan, problem, problem.taps(), operands);
    operands.view = problem;
    return operands;
  }
  if (problem.layout != Layout::kNhwc || folded > 1 ||
      operands.view.in_channels != problem.in_channels) {
    operands.input = AddGather(plan, problem, operands, folded, device);
  }
  if (form == Form::kBundled) {
    operands.bundle = static_cast<int>(kStepChunks / operands.in_chunks);
    operands.view.groups /= operands.bundle;
    operands.view.in_channels *= operands.bundle;
    operands.view.out_channels *= operands.bundle;
    operands.in_chunks = kStepChunks;
    operands.columns_padded = problem.out_channels;
    operands.run = 1;
  }
  if (form == Form::kByPlane) operands.planes = problem.filter[kDepth];
  operands.steps =
      operands.planes *
      CeilDiv(operands.view.taps() / operands.planes * operands.in_chunks,
              kStepChunks);
  AddWeights(plan, problem, folded, operands);
  return operands;
}

}  // namespace convd::tensor_core
