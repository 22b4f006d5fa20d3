// Turns a compiled kernel into a block of PTX that a team of a megakernel runs.
// PTX keeps the registers and labels of a block to itself, so only what the
// kernel takes from its launch has to change.
#ifndef CONVD_ENGINE_MEGAKERNEL_PTX_BLOCK_H_
#define CONVD_ENGINE_MEGAKERNEL_PTX_BLOCK_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "engine/plan/dispatch.h"

namespace convd {

// The block uses these names, which shaders/megakernel/ declares:
//
//   %item      The work item's number in its team
//   %group     The number of the step's work group that the team runs
//   %barrier   The team's own barrier
//   %memory    The address of the team's local memory
//   %bufferN   The step's bindings
//   team_done  The block jumps here where the kernel returns
//
// The step's arguments become constants.
struct PtxBlock {
  // It has $AWAIT where each warp must wait for the step's inputs, and $IGNORE
  // where one goes on without them.
  std::string text;
  bool has_barriers = false;
};

// `teams` run side by side. UNIMPLEMENTED if the kernel does something that a
// block cannot.
absl::StatusOr<PtxBlock> AsBlock(std::string_view ptx, const Dispatch& dispatch,
                                 int teams);

}  // namespace convd

#endif  // CONVD_ENGINE_MEGAKERNEL_PTX_BLOCK_H_
