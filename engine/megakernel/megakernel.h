// A megakernel runs many steps of a program in one launch, which saves the
// host's time for each launch and the device's pause after it.
//
// It has one large work group for each compute unit. Every step is cut into
// *tickets*, which those groups draw in order from one counter. A ticket stands
// for some of the step's own, smaller work groups. To run them, the large group
// divides its work items into *teams* of that size.
//
// A second counter has the number of finished tickets. Each step has a count
// that is *due* there before it may touch a tensor. A ticket thus waits only
// for earlier ones, which running work groups hold. So there is no deadlock,
// however few of the groups the device runs at once.
#ifndef CONVD_ENGINE_MEGAKERNEL_MEGAKERNEL_H_
#define CONVD_ENGINE_MEGAKERNEL_MEGAKERNEL_H_

#include <cstdint>
#include <vector>

#include "engine/device/device_info.h"
#include "engine/plan/memory.h"
#include "engine/plan/plan.h"
#include "engine/plan/verify.h"

namespace convd {

struct Megakernel {
  static constexpr int kGroupSize = 512;
  static constexpr int kRegisters = 128;  // Of each work item.
  // Its two counters lie here in the lane's counters, behind those of its
  // steps.
  static constexpr int64_t kCountersAt = kCounterBytes - 256;

  struct Member {
    int first_ticket = 0;
    int tickets = 0;
    int due = 0;
    int teams = 1;  // That a work group runs side by side.
    // Steps that differ only in their buffers share their code, a *body*. The
    // bodies are numbered in the order of their first members.
    int body = 0;
    // For each of the step's bindings: its index in `buffers`, or -1 for null.
    std::vector<int> arguments;
  };

  int first_step = 0;
  std::vector<Member> members;  // One for each step from that on.
  // Its arguments, of which no two share memory. The first is the counters.
  std::vector<BufferId> buffers;
  int groups = 0;
  int64_t local_bytes = 0;  // For the teams.
  double estimated_us = 0;  // At most.

  int end_step() const { return first_step + static_cast<int>(members.size()); }
  int tickets() const {
    return members.back().first_ticket + members.back().tickets;
  }
};

// The local memory of one team, with each array aligned.
int64_t TeamBytes(const Dispatch& dispatch);

// Whether the device has megakernels, and they have room for all these steps.
bool CanJoin(const Program& program, const DeviceInfo& device);

// Joins each run of the steps that are `wanted`, which CanJoin must allow. A
// long run gives several megakernels. `counters` is a buffer of the program
// with that role, and of kCounterBytes.
std::vector<Megakernel> JoinSteps(const Program& program,
                                  const ScratchLayout& scratch,
                                  const std::vector<bool>& wanted,
                                  BufferId counters, const DeviceInfo& device);

}  // namespace convd

#endif  // CONVD_ENGINE_MEGAKERNEL_MEGAKERNEL_H_
