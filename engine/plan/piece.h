// A kernel can bind only so many bytes, but a copy can reach any buffer. So an
// operator on larger tensors runs in pieces, each on copies of its parts.
#ifndef CONVD_ENGINE_PLAN_PIECE_H_
#define CONVD_ENGINE_PLAN_PIECE_H_

#include <cstdint>
#include <map>
#include <vector>

#include "common/problem.h"
#include "engine/plan/box.h"
#include "engine/plan/view.h"

namespace convd {

// Adds the copies of one piece to a plan. Take each view that the piece uses
// only in part, append the steps that use the views, and call Finish.
class Piece {
 public:
  // The piece writes the buffer `output` of `plan`, and reads any other.
  Piece(Plan& plan, BufferId output, const DeviceInfo& device)
      : plan_(plan), output_(output), device_(device) {}

  // Both change `view` to one of just that box, in a buffer that a kernel can
  // bind if the box is small enough. They copy only where they must.
  //
  // For a kernel that takes any strides. `box` has a range for each.
  void TakeStrided(View& view, const std::vector<Range>& box);
  // For a kernel that takes a dense, row-major tensor, perhaps with `margins`
  // on its last axis. A copy has none.
  void TakeDense(View& view, std::vector<BoxAxis> box,
                 Margins* margins = nullptr);

  void Finish();

  // Where the piece's part of one of the plan's buffers is.
  BufferId BufferFor(BufferId whole) const;

 private:
  // `copy` packs the box, and lacks only its target.
  void Stage(View& view, Copy copy);

  Plan& plan_;
  BufferId output_;
  const DeviceInfo& device_;
  std::map<BufferId, BufferId> copies_;
  std::vector<Copy> results_;
};

// Ranges of rows that each fit one binding, for an operator that can join the
// results of such bands. The tensor is [outer][length] rows. There is one range
// unless `outer` is 1, since pieces of that axis need no joining.
std::vector<Range> BandsOf(int64_t outer, int64_t length, int64_t row_bytes,
                           const DeviceInfo& device);

// The sizes of a box.
Shape ShapeOf(const std::vector<Range>& box);

}  // namespace convd

#endif  // CONVD_ENGINE_PLAN_PIECE_H_
