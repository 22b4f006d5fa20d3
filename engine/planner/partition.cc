#include "engine/planner/partition.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "engine/plan/box.h"
#include "engine/plan/verify.h"

namespace convd {
namespace {

// A part of the output. Filters are cut only once one group is left.
enum PieceAxis : uint8_t { kBatch, kZ, kY, kX, kGroups, kFilters, kAxisCount };
using OutputBox = std::array<Range, kAxisCount>;

// A piece as a problem of its own, and where its input starts.
struct Cut {
  Problem problem;
  Dims input_first = {};
};

Cut CutOut(const Problem& whole, const OutputBox& piece) {
  Cut cut{whole};
  Problem& p = cut.problem;
  p.input_margins = p.output_margins = p.residual_margins = {};
  p.batch = piece[kBatch].count;
  p.groups = piece[kGroups].count;
  p.out_channels = piece[kFilters].count;
  p.scale_count = std::min(p.scale_count, p.all_out_channels());
  p.zero_point_count = std::min(p.zero_point_count, p.all_out_channels());
  for (int axis = kDepth; axis <= kWidth; ++axis) {
    const Range range = piece[kZ + axis];
    const int64_t low = range.first * p.stride[axis] - p.pad[axis];
    const int64_t high =
        low + (range.count - 1) * p.stride[axis] + p.window(axis);
    // A piece that sees only padding still gets one cell.
    const auto cell = [&](int64_t at) {
      return std::clamp<int64_t>(at / p.upsample[axis], 0,
                                 whole.input[axis] - 1);
    };
    cut.input_first[axis] = cell(low);
    p.input[axis] = cell(high - 1) - cell(low) + 1;
    p.output[axis] = range.count;
    p.pad[axis] = cell(low) * p.upsample[axis] - low;
  }
  return cut;
}

std::vector<BoxAxis> ImageBox(const Problem& whole, Range batch,
                              BoxAxis channels, const Margins& margins,
                              const Dims& size, const Dims& first,
                              const Dims& count) {
  channels.size += margins.total();
  channels.range.first += margins.before;
  std::vector<BoxAxis> axes = {{whole.batch, batch}};
  for (int axis = kDepth; axis <= kWidth; ++axis) {
    axes.push_back({size[axis], {first[axis], count[axis]}});
  }
  axes.insert(whole.layout == Layout::kNchw ? axes.begin() + 1 : axes.end(),
              channels);
  return axes;
}

BoxAxis OutChannels(const Problem& whole, const OutputBox& piece) {
  return {whole.all_out_channels(),
          {piece[kGroups].first * whole.out_channels + piece[kFilters].first,
           piece[kGroups].count * piece[kFilters].count}};
}

BoxAxis InChannels(const Problem& whole, const OutputBox& piece) {
  return {whole.all_in_channels(),
          {piece[kGroups].first * whole.in_channels,
           piece[kGroups].count * whole.in_channels}};
}

std::vector<BoxAxis> WeightBox(const Problem& whole, const OutputBox& piece) {
  const BoxAxis o =
      whole.transposed ? InChannels(whole, piece) : OutChannels(whole, piece);
  const BoxAxis i = whole.transposed
                        ? BoxAxis{whole.out_channels, piece[kFilters]}
                        : BoxAxis{whole.in_channels, {0, whole.in_channels}};
  const BoxAxis taps = {whole.taps(), {0, whole.taps()}};
  if (whole.weight_layout == WeightLayout::kOihw) return {o, i, taps};
  if (whole.weight_layout == WeightLayout::kOhwi) return {o, taps, i};
  return {taps, i, o};
}

// Makes a piece's preparation copy its constants out of the whole layer's.
void GatherConstants(Program& preparation, const Problem& whole,
                     const OutputBox& piece, const DeviceInfo& device) {
  const BoxAxis channels = OutChannels(whole, piece);
  if (channels.range.count == channels.size) return;
  const size_t count = preparation.buffers.size();
  for (size_t id = 0; id < count; ++id) {
    Buffer constant = preparation.buffers[id];
    if (constant.role != Role::kConstant ||
        (constant.slot == Slot::kWeightScales && whole.scale_count == 1) ||
        (constant.slot == Slot::kWeightZeroPoints &&
         whole.zero_point_count == 1)) {
      continue;
    }
    const bool weights = constant.slot == Slot::kWeights;
    const int element_bytes =
        weights ? SizeOf(whole.weight_type)
                : static_cast<int>(constant.bytes / channels.range.count);
    constant.bytes =
        element_bytes * (weights ? whole.weight_elements() : channels.size);
    preparation.buffers[id].role = Role::kScratch;
    preparation.steps.insert(
        preparation.steps.begin(),
        CopyOfBox(preparation.Add(constant), static_cast<BufferId>(id),
                  weights ? WeightBox(whole, piece) : std::vector{channels},
                  element_bytes, device));
  }
}

void AppendPiece(Plan& plan, const Problem& whole, const OutputBox& piece,
                 Plan part, const DeviceInfo& device) {
  const Cut cut = CutOut(whole, piece);
  for (Program& preparation : part.preparations) {
    GatherConstants(preparation, whole, piece, device);
  }
  const BufferId input = plan.AddScratch(part.buffers[kInputBuffer].bytes);
  const BufferId output = plan.AddScratch(part.buffers[kOutputBuffer].bytes);
  plan.steps.emplace_back(
      CopyOfBox(kInputBuffer, input,
                ImageBox(whole, piece[kBatch], InChannels(whole, piece),
                         whole.input_margins, whole.input, cut.input_first,
                         cut.problem.input),
                SizeOf(whole.type), device));
  const auto outputs = [&](const Margins& margins) {
    return ImageBox(whole, piece[kBatch], OutChannels(whole, piece), margins,
                    whole.output,
                    {piece[kZ].first, piece[kY].first, piece[kX].first},
                    cut.problem.output);
  };
  std::vector<BufferId> residual;
  if (whole.residual) {
    residual = {plan.AddScratch(part.buffers[kResidualBuffer].bytes)};
    plan.steps.emplace_back(CopyOfBox(kResidualBuffer, residual[0],
                                      outputs(whole.residual_margins),
                                      SizeOf(whole.type), device));
  }
  plan.Splice(part, input, output, residual);
  plan.steps.emplace_back(
      Reversed(CopyOfBox(kOutputBuffer, output, outputs(whole.output_margins),
                         SizeOf(whole.type), device)));
}

std::optional<PieceAxis> FirstLongAxis(const OutputBox& piece, int from) {
  for (int axis = from; axis < kAxisCount; ++axis) {
    if (piece[axis].count > 1) return static_cast<PieceAxis>(axis);
  }
  return std::nullopt;
}

}  // namespace

int64_t LargestBuffer(const Workload& workload) {
  if (const Problem* layer = workload.layer()) {
    return std::max(
        {layer->input_bytes(), layer->output_bytes(), layer->residual_bytes()});
  }
  int64_t bytes = workload.to().buffer_bytes;
  for (const View& view : workload.from())
    bytes = std::max(bytes, view.buffer_bytes);
  return bytes;
}

absl::StatusOr<Plan> PartitionLayer(const Problem& problem,
                                    const DeviceInfo& device,
                                    const PlanPiece& plan_piece) {
  Plan plan;
  plan.Add({Role::kInput, problem.input_bytes()});
  plan.Add({Role::kOutput, problem.output_bytes()});
  if (problem.residual) {
    plan.Add({Role::kInput, problem.residual_bytes(), 1});
  }
  std::vector<OutputBox> pending = {{{{0, problem.batch},
                                      {0, problem.output[kDepth]},
                                      {0, problem.output[kHeight]},
                                      {0, problem.output[kWidth]},
                                      {0, problem.groups},
                                      {0, problem.out_channels}}}};
  int pieces = 0;
  while (!pending.empty()) {
    const OutputBox piece = pending.back();
    pending.pop_back();
    absl::StatusOr<Plan> part = plan_piece(CutOut(problem, piece).problem);
    if (part.ok()) {
      AppendPiece(plan, problem, piece, *std::move(part), device);
      ++pieces;
      continue;
    }
    // If one output position is too much already, the weights are the cause.
    OutputBox point = piece;
    for (const int axis : {kBatch, kZ, kY, kX}) point[axis].count = 1;
    const std::optional<PieceAxis> axis = FirstLongAxis(
        piece,
        plan_piece(CutOut(problem, point).problem).ok() ? kBatch : kGroups);
    if (!absl::IsResourceExhausted(part.status()) || !axis ||
        pieces >= kMaxPieces) {
      return part.status();
    }
    OutputBox low = piece;
    OutputBox high = piece;
    low[*axis].count /= 2;
    high[*axis].first += low[*axis].count;
    high[*axis].count -= low[*axis].count;
    pending.insert(pending.end(), {high, low});
  }
  plan.variant = absl::StrCat(pieces, " pieces");
  RETURN_IF_ERROR(Verify(plan, device));
  return plan;
}

}  // namespace convd
