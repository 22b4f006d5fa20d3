// How a work group walks down the columns of a dense [outer][length][inner].
// ops/columns.h is the kernels' side.
#ifndef CONVD_ENGINE_ALGORITHMS_OPERATOR_PARTS_COLUMNS_H_
#define CONVD_ENGINE_ALGORITHMS_OPERATOR_PARTS_COLUMNS_H_

#include "engine/algorithms/operator_parts/operator_kernel.h"

namespace convd {

// A work group has `quads` x `rows` work items. It takes a slab of 4 * quads
// columns, and a chunk of rows * turns rows.
struct Columns {
  // With slabs of at most `widest` quads, and chunks of one turn.
  Columns(const Rows& tensor, int64_t length, int group_size, int64_t widest)
      : tensor(tensor),
        length(length),
        group_size(group_size),
        slabs(CeilDiv(CeilDiv(tensor.inner, 4), widest)),
        quads(CeilDiv(CeilDiv(tensor.inner, 4), slabs)),
        rows(group_size / quads) {}

  int64_t chunks() const { return CeilDiv(length, rows * turns); }
  int64_t groups() const { return tensor.outer * chunks() * slabs; }

  // A dispatch of ops/columns.h and `file`, which reads `src`. `extra_bytes` is
  // the traffic besides reading the tensor.
  Dispatch Start(std::string_view file, const View& from, int64_t extra_bytes,
                 const DeviceInfo& device) const;

  Rows tensor;
  int64_t length;
  int group_size;
  int64_t slabs;
  int64_t quads;
  int64_t rows;
  int64_t turns = 1;
};

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_OPERATOR_PARTS_COLUMNS_H_
