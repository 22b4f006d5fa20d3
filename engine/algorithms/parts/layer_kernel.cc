#include "engine/algorithms/parts/layer_kernel.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace convd {
namespace {

constexpr int kReduceGroupSize = 128;

// A guarded step usually costs only its look at the alarm.
void AppendStep(Plan& plan, Dispatch dispatch, const Work& work, bool guarded,
                const DeviceInfo& device) {
  dispatch.estimated_us = EstimateUs(dispatch, work, device);
  if (guarded) {
    dispatch.guarded_us = std::exchange(
        dispatch.estimated_us,
        EstimateUs(dispatch, {.instructions = 20, .registers = work.registers},
                   device));
  }
  plan.steps.emplace_back(std::move(dispatch));
}

// ReLU and bounded ReLU are clamps, and share that kernel.
Activation CanonicalActivation(Activation activation) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  switch (activation.kind) {
    case ActivationKind::kRelu:
      return {ActivationKind::kClamp, 0, kInfinity};
    case ActivationKind::kBoundedRelu:
      return {ActivationKind::kClamp, 0, activation.alpha};
    default:
      return activation;
  }
}

}  // namespace

void AddActivationParameters(Dispatch& dispatch, const Activation& activation) {
  const Activation canonical = CanonicalActivation(activation);
  dispatch.Define("ACTIVATION", static_cast<int>(canonical.kind))
      .Float("ALPHA", canonical.alpha)
      .Float("BETA", canonical.beta);
}

Plan StartPlan(const Problem& problem, const DeviceInfo& device,
               std::string variant) {
  Plan plan;
  plan.Add({Role::kInput, problem.input_bytes()});
  plan.Add({Role::kOutput, problem.output_bytes()});
  if (problem.residual) {
    plan.Add({Role::kInput, problem.residual_bytes(), 1});
  }
  plan.variant = std::move(variant);
  plan.arithmetic_us = problem.flops() / device.speed.flops_per_us;
  return plan;
}

Dispatch StartKernel(const Problem& problem, int group_size, int64_t groups) {
  Dispatch dispatch{.group_size = group_size, .groups = groups};
  dispatch.parameters.reserve(64);
  dispatch.Define("TYPE", static_cast<int>(problem.type))
      .Define("CHANNELS_LAST", problem.layout == Layout::kNhwc ? 1 : 0)
      .Int("POSITIONS", problem.positions())
      .Divisor("OUT_D", problem.output[kDepth])
      .Divisor("OUT_H", problem.output[kHeight])
      .Divisor("OUT_W", problem.output[kWidth]);
  return dispatch;
}

bool AlignedQuads(const Problem& problem, int64_t channels) {
  return problem.layout == Layout::kNhwc && channels % 4 == 0;
}

void AddInput(Dispatch& dispatch, const Problem& p, bool quads,
              BufferId source) {
  const bool general = p.input[kDepth] > 1 || p.output[kDepth] > 1 ||
                       p.filter[kDepth] > 1 || p.pad[kDepth] != 0 ||
                       p.upsample != kOnes;
  const int64_t channels = p.all_in_channels() + p.input_margins.total();
  dispatch.files.emplace_back("lib/input.h");
  if (p.layout == Layout::kNhwc) {
    dispatch.Define("IN_CHANNEL_STRIDE", 1)
        .Int("IN_CELL_STRIDE", channels)
        .Int("IN_AT", p.input_margins.before);
  } else {
    dispatch.Int("IN_CHANNEL_STRIDE", Volume(p.input))
        .Define("IN_CELL_STRIDE", 1)
        .Define("IN_AT", 0);
  }
  if (general) {
    dispatch.Divisor("UPSAMPLE_D", p.upsample[kDepth])
        .Divisor("UPSAMPLE_H", p.upsample[kHeight])
        .Divisor("UPSAMPLE_W", p.upsample[kWidth]);
  }
  dispatch.Define("SRC_QUADS", quads ? 1 : 0)
      .Define("GENERAL", general ? 1 : 0)
      .Int("IN_BATCH_STRIDE", channels * Volume(p.input))
      .Int("IN_CHANNELS", p.in_channels)
      .Int("IN_D", p.input[kDepth])
      .Int("IN_H", p.input[kHeight])
      .Int("IN_W", p.input[kWidth])
      .Divisor("FILTER_H", p.filter[kHeight])
      .Divisor("FILTER_W", p.filter[kWidth])
      .Int("STRIDE_D", p.stride[kDepth])
      .Int("STRIDE_H", p.stride[kHeight])
      .Int("STRIDE_W", p.stride[kWidth])
      .Int("DILATION_D", p.dilation[kDepth])
      .Int("DILATION_H", p.dilation[kHeight])
      .Int("DILATION_W", p.dilation[kWidth])
      .Int("PAD_D", p.pad[kDepth])
      .Int("PAD_H", p.pad[kHeight])
      .Int("PAD_W", p.pad[kWidth])
      .Float("IN_ZERO_POINT",
             static_cast<float>(
                 p.quantization.value_or(Quantization{}).input_zero_point))
      .Read("src", source, quads ? SizeOf(p.type) : 1);
}

void AddEpilogue(Dispatch& dispatch, const Problem& problem,
                 const Epilogue& epilogue) {
  const ChannelRuns& runs = epilogue.weights.runs;
  const bool partial = epilogue.partials.has_value();
  const bool quads = partial || AlignedQuads(problem, runs.channels);
  const bool residual = problem.residual && !partial;
  const int words = quads ? SizeOf(problem.type) : 1;
  dispatch.files.insert(dispatch.files.end(),
                        {"lib/activation.h", "lib/sum.h", "lib/epilogue.h"});
  if (problem.layout == Layout::kNhwc) {
    const int64_t channels = problem.all_out_channels();
    dispatch.Define("OUT_CHANNEL_STRIDE", 1)
        .Divisor("OUT_CELL_STRIDE", channels + problem.output_margins.total())
        .Int("OUT_AT", problem.output_margins.before);
    if (residual) {
      dispatch
          .Int("RESIDUAL_CELL_STRIDE",
               channels + problem.residual_margins.total())
          .Int("RESIDUAL_AT", problem.residual_margins.before);
    }
  } else {
    dispatch.Divisor("OUT_CHANNEL_STRIDE", Volume(problem.output))
        .Define("OUT_CELL_STRIDE", 1);
  }
  if (problem.quantization) {
    dispatch
        .Float("OUT_RECIPROCAL_SCALE", 1 / problem.quantization->output_scale)
        .Float("OUT_ZERO_POINT",
               static_cast<float>(problem.quantization->output_zero_point))
        .Int("ODD_ZERO_POINT", problem.quantization->output_zero_point & 1);
  }
  if (problem.quantization && residual) {
    dispatch.Float("OWN_GAIN", problem.integer_sum.own_gain)
        .Float("RESIDUAL_GAIN", problem.integer_sum.residual_gain)
        .Float("SUM_SHIFT", problem.integer_sum.shift)
        .Float("SUM_LOW", problem.integer_sum.low)
        .Int("SUM_HAS_FLOOR",
             problem.integer_sum.low > RangeOf(problem.type).first ? 1 : 0);
  }
  const bool adds_last = problem.add_after_activation || problem.quantization;
  // A kernel that writes partial sums is the same for every activation.
  AddActivationParameters(dispatch,
                          partial ? Activation{} : problem.activation);
  dispatch.Define("DST_QUADS", quads ? 1 : 0)
      .Define("PARTIAL", partial ? 1 : 0)
      .Define("RESIDUAL", residual ? (adds_last ? 2 : 1) : 0)
      .Define("SCALES", problem.scales_floats() && !partial ? 1 : 0)
      .Define("GUARDED", epilogue.guard ? 1 : 0)
      .Divisor("OUT_GROUPS", runs.count)
      .Int("OUT_CHANNELS", runs.channels)
      .Divisor("OUT_QUADS", runs.quads())
      .Int("BIAS_AT", epilogue.weights.bias_at)
      .Read("weights", epilogue.weights.buffer, 4);
  if (partial) {
    dispatch.Write("dst", *epilogue.partials, 4);
  } else {
    dispatch.Write("dst", kOutputBuffer, words);
  }
  if (residual) dispatch.Read("residual", kResidualBuffer, words);
  if (const std::optional<Guard>& guard = epilogue.guard) {
    AddFlags(dispatch, problem, *guard);
    dispatch.Int("ALARM_AT", guard->alarm_at).Read("ledger", guard->ledger);
    dispatch.files.emplace_back("repair/guard.h");
  }
}

std::vector<Split> SplitChoices(int64_t steps, int64_t items, LoopCount loops,
                                const DeviceInfo& device) {
  const int64_t most_steps = std::clamp<int64_t>(
      (device.limits.loop_iterations - loops.fixed) / loops.per_step, 1, steps);
  std::vector<Split> choices = {{steps, CeilDiv(steps, most_steps)}};
  for (const int64_t per_unit : {128, 256, 512, 1024}) {
    const int64_t wanted = per_unit * device.speed.compute_units / items;
    const int64_t each =
        std::max<int64_t>(CeilDiv(steps, std::max<int64_t>(wanted, 1)), 2);
    if (CeilDiv(steps, each) > choices.back().splits) {
      choices.push_back({steps, CeilDiv(steps, each)});
    }
  }
  return choices;
}

void AddReduction(Plan& plan, const Problem& problem, const DeviceInfo& device,
                  Reduction reduction, Epilogue epilogue) {
  const Split& split = reduction.split;
  const ChannelRuns& runs = epilogue.weights.runs;
  const int64_t quads = problem.positions() * runs.count * runs.quads();
  const int64_t partial_bytes =
      split.splits > 1 ? split.splits * quads * 16 : 0;
  const bool guarded = epilogue.guard.has_value();
  if (split.splits > 1) epilogue.partials = plan.AddScratch(partial_bytes);

  Dispatch& kernel = reduction.dispatch;
  kernel.Int("STEPS", split.steps)
      .Int("SPLIT_STEPS", split.steps_each())
      .Int("SPLITS", split.splits);
  AddEpilogue(kernel, problem, epilogue);
  kernel.files.insert(kernel.files.end(), reduction.files.begin(),
                      reduction.files.end());
  kernel.loop_iterations =
      reduction.loops.fixed + reduction.loops.per_step * split.steps_each();
  reduction.work.bytes += static_cast<double>(
      plan.buffers[epilogue.weights.buffer].bytes + partial_bytes);
  AppendStep(plan, std::move(kernel), reduction.work, guarded, device);
  if (!epilogue.partials) return;

  Dispatch reduce =
      StartKernel(problem, kReduceGroupSize, CeilDiv(quads, kReduceGroupSize));
  reduce.Int("SPLITS", split.splits)
      .Divisor("ALL_QUADS", runs.count * runs.quads())
      .Read("partials", *std::exchange(epilogue.partials, std::nullopt), 4);
  AddEpilogue(reduce, problem, epilogue);
  reduce.files.emplace_back("lib/reduce.kernel");
  reduce.loop_iterations = 2 * split.splits + kGuardLoops;
  const auto splits = static_cast<double>(split.splits);
  AppendStep(plan, std::move(reduce),
             {.instructions = 60 + 8 * splits,
              .round_trips = 2 + splits / 4,
              .bytes = static_cast<double>(partial_bytes)},
             guarded, device);
}

}  // namespace convd
