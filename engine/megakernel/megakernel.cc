#include "engine/megakernel/megakernel.h"

#include <algorithm>
#include <map>
#include <string>
#include <tuple>

#include "engine/source/source.h"

namespace convd {
namespace {

constexpr int kWarpSize = 32;
// Each has a named barrier: see shaders/megakernel/frame.ptx.
constexpr int64_t kMaxTeams = 8;
// This keeps the arguments within 4 KiB.
constexpr size_t kMaxBuffers = 400;
// The assembler's time grows with the square of a kernel's length: it takes 7 s
// for 64 bodies. Several kernels are assembled side by side.
constexpr size_t kMaxMembers = 128;
constexpr size_t kMaxBodies = 64;

// Equal for steps that differ only in their buffers.
using BodyKey = std::tuple<std::string, std::vector<int32_t>, int64_t>;

BodyKey BodyKeyOf(const Dispatch& dispatch) {
  return {KernelKey(dispatch), dispatch.Arguments(), dispatch.groups};
}

// Builds one megakernel, a step at a time.
//
// Steps that follow each other and share no memory that one of them writes form
// a *phase*. They have the same `due`, which is the phase's first ticket.
class Builder {
 public:
  Builder(const Program& program, const ScratchLayout& scratch,
          BufferId counters, const DeviceInfo& device, int first_step)
      : program_(program),
        scratch_(scratch),
        kernel_{.first_step = first_step,
                .buffers = {counters},
                .local_bytes = UsableLocalBytes(device)},
        units_(device.speed.compute_units) {}

  bool HasRoomFor(const Dispatch& dispatch) const {
    return kernel_.members.size() < kMaxMembers &&
           (bodies_.size() < kMaxBodies ||
            bodies_.contains(BodyKeyOf(dispatch))) &&
           kernel_.buffers.size() + dispatch.bindings.size() <= kMaxBuffers &&
           kernel_.estimated_us + dispatch.estimated_us + dispatch.guarded_us <=
               kSliceUs;
  }

  void Add(const Dispatch& dispatch) {
    Megakernel::Member member{
        .first_ticket = kernel_.members.empty() ? 0 : kernel_.tickets(),
        .tickets = static_cast<int>(std::min(dispatch.groups, units_)),
        .teams = TeamsFor(dispatch),
        .body = bodies_.try_emplace(BodyKeyOf(dispatch), bodies_.size())
                    .first->second};
    std::map<int, bool> uses;
    for (const Binding& binding : dispatch.bindings) {
      const int argument = ArgumentFor(binding.buffer);
      member.arguments.push_back(argument);
      if (argument >= 0) uses[argument] |= binding.writes;
    }
    if (std::ranges::any_of(uses, [&](const auto& use) {
          const auto earlier = phase_.find(use.first);
          return earlier != phase_.end() && (earlier->second || use.second);
        })) {
      phase_.clear();
      due_ = member.first_ticket;
    }
    phase_.merge(uses);
    member.due = due_;
    kernel_.groups = static_cast<int>(
        std::min<int64_t>(member.first_ticket + member.tickets, units_));
    kernel_.members.push_back(std::move(member));
    kernel_.estimated_us += dispatch.estimated_us + dispatch.guarded_us;
  }

  const Megakernel& kernel() const { return kernel_; }

 private:
  int TeamsFor(const Dispatch& dispatch) const {
    return static_cast<int>(std::min<int64_t>(
        {CeilDiv(dispatch.groups, units_), kMaxTeams,
         Megakernel::kGroupSize / dispatch.group_size,
         kernel_.local_bytes / std::max<int64_t>(TeamBytes(dispatch), 1)}));
  }

  int ArgumentFor(BufferId id) {
    const Buffer& buffer = program_.buffers[id];
    if (buffer.role == Role::kCounters) return 0;
    if (buffer.bytes == 0) return -1;
    const int block = scratch_.block_of[id];
    std::vector<BufferId>& known = kernel_.buffers;
    const auto same = std::ranges::find_if(known, [&](BufferId other) {
      return other == id || (block >= 0 && scratch_.block_of[other] == block);
    });
    const auto index = static_cast<int>(same - known.begin());
    if (same == known.end()) known.push_back(id);
    return index;
  }

  const Program& program_;
  const ScratchLayout& scratch_;
  Megakernel kernel_;
  const int64_t units_;
  std::map<BodyKey, int> bodies_;
  // The arguments that the last phase uses, and whether it writes them.
  std::map<int, bool> phase_;
  int due_ = 0;
};

}  // namespace

int64_t TeamBytes(const Dispatch& dispatch) {
  constexpr int64_t kAlignment = 16;
  int64_t bytes = 0;
  for (const LocalArray& array : dispatch.locals)
    bytes += RoundUp(array.count * array.words * 4, kAlignment);
  return bytes;
}

bool CanJoin(const Program& program, const DeviceInfo& device) {
  const auto fits = [&](const Step& step) {
    const auto* dispatch = std::get_if<Dispatch>(&step);
    return dispatch != nullptr && dispatch->group_size % kWarpSize == 0 &&
           dispatch->group_size <= Megakernel::kGroupSize &&
           dispatch->registers <= Megakernel::kRegisters &&
           TeamBytes(*dispatch) <= UsableLocalBytes(device) &&
           dispatch->estimated_us + dispatch->guarded_us <= kSliceUs;
  };
  return device.ptx_target == 90 && std::ranges::all_of(program.steps, fits) &&
         std::ranges::none_of(program.buffers, [](const Buffer& buffer) {
           return buffer.role == Role::kCounters &&
                  buffer.bytes > Megakernel::kCountersAt;
         });
}

std::vector<Megakernel> JoinSteps(const Program& program,
                                  const ScratchLayout& scratch,
                                  const std::vector<bool>& wanted,
                                  BufferId counters, const DeviceInfo& device) {
  std::vector<Megakernel> kernels;
  const auto end = static_cast<int>(wanted.size());
  for (int step = 0; step < end;) {
    Builder builder(program, scratch, counters, device, step);
    for (; step < end && wanted[step]; ++step) {
      const auto& dispatch = std::get<Dispatch>(program.steps[step]);
      if (!builder.HasRoomFor(dispatch)) break;
      builder.Add(dispatch);
    }
    if (builder.kernel().members.empty()) ++step;
    if (builder.kernel().members.size() > 1)
      kernels.push_back(builder.kernel());
  }
  return kernels;
}

}  // namespace convd
