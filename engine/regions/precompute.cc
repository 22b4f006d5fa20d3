#include "engine/regions/precompute.h"

#include <map>
#include <utility>

namespace convd {
namespace {

// For each buffer: whether it holds the same in every request.
std::vector<bool> FindConstantBuffers(const Covering& covering) {
  std::vector<bool> constant;
  constant.reserve(covering.values.buffers.size());
  for (const Buffer& buffer : covering.values.buffers) {
    constant.push_back(buffer.role != Role::kInput &&
                       buffer.role != Role::kOutput);
  }
  // A region may read one part of a buffer before another part is written.
  for (bool changed = true; std::exchange(changed, false);) {
    for (const Region& region : covering.regions) {
      // A layer has preparations of its own, which a preparation cannot have.
      const bool varies = region.workload.layer() != nullptr ||
                          !std::ranges::all_of(region.inputs, [&](BufferId id) {
                            return constant[id];
                          });
      if (!varies || !constant[region.output]) continue;
      constant[region.output] = false;
      changed = true;
    }
  }
  return constant;
}

// A program that computes `result` by `regions`, from the model's constants.
Program PreparationOf(BufferId result, const std::set<size_t>& regions,
                      const Covering& covering,
                      const std::vector<Plan>& plans) {
  const Plan& values = covering.values;
  Plan program;
  program.AddScratch(0);  // So that the output has its usual place.
  std::map<BufferId, BufferId> ids = {
      {result, program.Add({Role::kOutput, values.buffers[result].bytes})}};
  const auto own = [&](BufferId id) {
    const Buffer& buffer = values.buffers[id];
    if (!ids.contains(id)) {
      // What uploads a constant has that constant as its first buffer.
      ids[id] = program.Add(
          buffer.role == Role::kPrepared
              ? values.preparations[buffer.index].buffers[kInputBuffer]
              : buffer);
    }
    return ids[id];
  };
  for (const size_t index : regions) {
    const Region& region = covering.regions[index];
    std::vector<BufferId> inputs(region.inputs.size());
    std::ranges::transform(region.inputs, inputs.begin(), own);
    program.Splice(plans[index], inputs[0], own(region.output),
                   {inputs.begin() + 1, inputs.end()});
  }
  return {std::move(program.buffers), std::move(program.steps)};
}

}  // namespace

Precomputed FindPrecomputed(const Covering& covering) {
  // Results that share work each repeat it, which must not take over.
  constexpr size_t kMostRepeats = 16;
  const std::vector<bool> constant = FindConstantBuffers(covering);
  Precomputed found;
  std::map<BufferId, std::vector<size_t>> writers;
  for (size_t index = 0; index < covering.regions.size(); ++index) {
    const Region& region = covering.regions[index];
    if (constant[region.output]) {
      writers[region.output].push_back(index);
      found.regions.insert(index);
      continue;
    }
    for (const BufferId input : region.inputs) {
      if (writers.contains(input)) found.results[input];
    }
  }
  size_t left = kMostRepeats * covering.regions.size();
  for (auto& [result, regions] : found.results) {
    for (std::vector pending = {result}; !pending.empty();) {
      const BufferId buffer = pending.back();
      pending.pop_back();
      for (const size_t index : writers[buffer]) {
        if (!regions.insert(index).second) continue;
        if (left-- == 0) return {};
        const std::vector<BufferId>& inputs = covering.regions[index].inputs;
        pending.insert(pending.end(), inputs.begin(), inputs.end());
      }
    }
  }
  return found;
}

void AddPrecomputed(const Covering& covering, const std::vector<Plan>& plans,
                    Plan& linked) {
  for (const auto& [result, regions] : covering.precomputed.results) {
    Buffer& buffer = linked.buffers[result];
    buffer = {Role::kPrepared, buffer.bytes,
              static_cast<int>(linked.preparations.size())};
    linked.preparations.push_back(
        PreparationOf(result, regions, covering, plans));
  }
}

}  // namespace convd
