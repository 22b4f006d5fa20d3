#include "engine/algorithms/operator_parts/columns.h"

#include "engine/algorithms/parts/cost.h"

namespace convd {

Dispatch Columns::Start(std::string_view file, const View& from,
                        int64_t extra_bytes, const DeviceInfo& device) const {
  Dispatch dispatch = StartOperator(
      {"ops/columns.h", file}, groups() * group_size, 2 * turns + 4, device);
  dispatch.group_size = group_size;
  dispatch.groups = groups();
  dispatch.loop_iterations += rows;
  dispatch.Define("FIXED_TYPES", 1)
      .Define("SRC_TYPE", TypeCode(from.type))
      .Int("LENGTH", length)
      .Int("INNER", tensor.inner)
      .Divisor("SLABS", slabs)
      .Divisor("CHUNKS", chunks())
      .Divisor("QUADS", quads)
      .Int("ROWS", rows)
      .Int("TURNS", turns)
      .Read("src", from.buffer);
  const int64_t bytes =
      tensor.outer * length * tensor.inner * SizeOf(from.type);
  dispatch.estimated_us =
      EstimateUs(dispatch,
                 {.instructions = static_cast<double>(60 + 25 * turns + rows),
                  .round_trips = 2 + static_cast<double>(turns) / 4,
                  .bytes = static_cast<double>(bytes + extra_bytes)},
                 device);
  return dispatch;
}

}  // namespace convd
