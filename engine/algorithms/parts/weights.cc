#include "engine/algorithms/parts/weights.h"

#include <array>
#include <utility>

namespace convd {
namespace {

constexpr int kGroupSize = 128;
// Preparations run once, so a slow device's rate will do for slicing them.
constexpr double kItemsPerUs = 200;

struct ChannelValues {
  Slot slot;
  DataType type;
  int64_t count;  // 0 writes zeros.
  float factor;
};

BufferId AddConstant(Program& program, Slot slot, int64_t bytes) {
  return program.Add({.role = Role::kConstant, .bytes = bytes, .slot = slot});
}

void AppendChannelValues(Program& preparation, ChannelRuns runs,
                         const ChannelValues& values) {
  const int64_t words = runs.count * runs.quads() * 4;
  Dispatch dispatch = PrepareDispatch({"prepare/channels.kernel"}, words);
  dispatch.Define("HAS_VALUES", values.count > 0 ? 1 : 0)
      .Int("FIRST", preparation.buffers[kOutputBuffer].bytes / 4)
      .Int("CHANNELS", runs.channels)
      .Divisor("PADDED", runs.quads() * 4)
      .Int("VALUE_TYPE", static_cast<int>(values.type))
      .Int("VALUE_STRIDE", values.count > 1 ? 1 : 0)
      .Float("FACTOR", values.factor)
      .Write("dst", kOutputBuffer);
  if (values.count > 0) {
    dispatch.Read("values", AddConstant(preparation, values.slot,
                                        values.count * SizeOf(values.type)));
  }
  preparation.buffers[kOutputBuffer].bytes += words * 4;
  preparation.steps.emplace_back(std::move(dispatch));
}

}  // namespace

Program StartPreparation(const Problem& problem, int64_t weight_bytes) {
  Program program;
  AddConstant(program, Slot::kWeights,
              problem.weight_elements() * SizeOf(problem.weight_type));
  program.Add({Role::kOutput, RoundUp(weight_bytes, 16)});
  return program;
}

PreparedWeights FinishPreparation(Program preparation, const Problem& problem,
                                  ChannelRuns runs, Plan& plan) {
  const int64_t bias_at = preparation.buffers[kOutputBuffer].bytes / 16;
  AppendChannelValues(
      preparation, runs,
      {Slot::kBias, problem.bias_type.value_or(DataType::kFloat32),
       problem.bias_type ? problem.all_out_channels() : 0, 1});
  if (problem.scale_count > 0) {
    AppendChannelValues(
        preparation, runs,
        {Slot::kWeightScales, DataType::kFloat32, problem.scale_count,
         problem.quantization.value_or(Quantization{}).input_scale});
  }
  return {plan.AddPrepared(std::move(preparation)), runs, bias_at};
}

Dispatch PrepareDispatch(std::vector<std::string_view> files, int64_t items) {
  Dispatch dispatch{.files = std::move(files),
                    .group_size = kGroupSize,
                    .groups = CeilDiv(items, kGroupSize),
                    .estimated_us = static_cast<double>(items) / kItemsPerUs};
  dispatch.Int("COUNT", items);
  return dispatch;
}

void AddRawWeights(Dispatch& dispatch, const Problem& problem) {
  const WeightStrides strides = problem.weight_strides();
  dispatch.Int("RAW_TYPE", static_cast<int>(problem.weight_type))
      .Int("RAW_OFFSET", strides.offset)
      .Int("RAW_GROUP", strides.group)
      .Int("RAW_OUT", strides.out)
      .Int("RAW_IN", strides.in)
      .Divisor("RAW_IN_BLOCK", strides.in_block)
      .Int("RAW_IN_OUTER", strides.in_outer)
      .Int("RAW_TAP", strides.taps[kWidth])
      .Read("raw", kInputBuffer);
}

int64_t PackedCount(PackOrder order) {
  int64_t count = 1;
  for (const PackAxis& axis : order) count *= axis.extent;
  return count;
}

void AddPack(Program& preparation, const Problem& problem, PackOrder order,
             BufferId to) {
  static constexpr std::array<std::string_view, 6> kKinds = {
      "KIND_0", "KIND_1", "KIND_2", "KIND_3", "KIND_4", "KIND_5"};
  static constexpr std::array<std::string_view, 6> kExtents = {
      "EXTENT_0", "EXTENT_1", "EXTENT_2", "EXTENT_3", "EXTENT_4", "EXTENT_5"};
  Dispatch dispatch = PrepareDispatch({"prepare/raw.h", "prepare/pack.kernel"},
                                      PackedCount(order));
  for (size_t i = 0; i < kKinds.size(); ++i) {
    const PackAxis axis = i < order.size() ? order.begin()[i] : PackAxis{};
    dispatch.Int(kKinds[i], static_cast<int>(axis.axis))
        .Divisor(kExtents[i], axis.extent);
  }
  AddRawWeights(dispatch, problem);
  dispatch.Int("GROUPS", problem.groups)
      .Divisor("OUT_CHANNELS", problem.out_channels)
      .Int("IN_CHANNELS", problem.in_channels)
      .Int("TAPS", problem.taps())
      .Define("ZERO_POINTS", problem.zero_point_count > 0 ? 1 : 0)
      .Int("ZERO_POINT_STRIDE", problem.zero_point_count > 1 ? 1 : 0)
      .Write("dst", to);
  if (problem.zero_point_count > 0) {
    dispatch.Read("zero_points",
                  AddConstant(preparation, Slot::kWeightZeroPoints,
                              problem.zero_point_count * 4));
  }
  preparation.steps.emplace_back(std::move(dispatch));
}

PreparedWeights PrepareInOrder(const Problem& problem, PackOrder order,
                               ChannelRuns runs, Plan& plan) {
  Program preparation = StartPreparation(problem, PackedCount(order) * 4);
  AddPack(preparation, problem, order, kOutputBuffer);
  return FinishPreparation(std::move(preparation), problem, runs, plan);
}

PreparedWeights PrepareMatrix(const Problem& problem, Plan& plan) {
  return PrepareInOrder(problem,
                        {{WeightAxis::kOut, RoundUp(problem.out_channels, 4)},
                         {WeightAxis::kIn, RoundUp(problem.in_channels, 4)},
                         {WeightAxis::kTap, problem.taps()},
                         {WeightAxis::kGroup, problem.groups}},
                        {problem.groups, problem.out_channels}, plan);
}

}  // namespace convd
