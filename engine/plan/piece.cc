#include "engine/plan/piece.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <utility>

#include "engine/plan/verify.h"

namespace convd {
namespace {

// Drivers copy short runs slowly. So a copy for reading takes the gaps between
// them along, if that makes it at most this many times as large.
constexpr int64_t kMostGrowth = 4;
constexpr int64_t kShortRunBytes = 256;

}  // namespace

void Piece::TakeStrided(View& view, const std::vector<Range>& box) {
  for (size_t axis = 0; axis < box.size(); ++axis)
    view.offset += box[axis].first * view.strides[axis];
  if (view.buffer_bytes <= MaxBindingBytes(device_)) return;

  const int64_t size = SizeOf(view.type);
  Copy copy{.from = view.buffer,
            .from_offset = std::exchange(view.offset, 0) * size,
            .run = size};
  for (const int axis : std::views::reverse(OrderOf(ShapeOf(box), view))) {
    const int64_t count = box[axis].count;
    int64_t& stride = view.strides[axis];
    if (count == 1 || stride == 0) continue;
    const int64_t step = std::abs(stride) * size;
    const bool takes_gaps = view.buffer != output_ &&
                            copy.run < kShortRunBytes &&
                            step <= kMostGrowth * copy.run;
    int64_t packed_step = step;
    if (copy.axes.empty() && (step <= copy.run || takes_gaps)) {
      copy.run += (count - 1) * step;
    } else {
      packed_step = RunsOf(copy) * copy.run;
      copy.axes.push_back({count, step, packed_step});
    }
    if (stride < 0) {  // The box starts at its last cell in memory.
      copy.from_offset -= (count - 1) * step;
      view.offset += (count - 1) * packed_step / size;
    }
    stride = (stride < 0 ? -packed_step : packed_step) / size;
  }
  Stage(view, Rated(std::move(copy), device_));
}

void Piece::TakeDense(View& view, std::vector<BoxAxis> box, Margins* margins) {
  Shape shape;
  bool is_whole = true;
  for (const BoxAxis& axis : box) {
    shape.push_back(axis.range.count);
    is_whole = is_whole && axis.range.count == axis.size;
  }
  if (is_whole && view.buffer_bytes <= MaxBindingBytes(device_)) return;
  if (margins != nullptr) {
    box.back().size += margins->total();
    box.back().range.first += std::exchange(*margins, {}).before;
  }
  view.offset = 0;
  view.strides = DenseStrides(shape, RowMajor(shape.size()));
  Stage(view, CopyOfBox(view.buffer, 0, box, SizeOf(view.type), device_));
}

void Piece::Stage(View& view, Copy copy) {
  view.buffer_bytes = RunsOf(copy) * copy.run;
  view.buffer = copy.to = plan_.AddScratch(view.buffer_bytes);
  copies_[copy.from] = copy.to;
  if (copy.from == output_) {
    results_.push_back(Reversed(std::move(copy)));
  } else {
    plan_.steps.emplace_back(std::move(copy));
  }
}

void Piece::Finish() {
  plan_.steps.insert(plan_.steps.end(), results_.begin(), results_.end());
}

BufferId Piece::BufferFor(BufferId whole) const {
  const auto found = copies_.find(whole);
  return found == copies_.end() ? whole : found->second;
}

std::vector<Range> BandsOf(int64_t outer, int64_t length, int64_t row_bytes,
                           const DeviceInfo& device) {
  constexpr int64_t kMostBands = 1024;
  const int64_t most = MaxBindingBytes(device) / row_bytes;
  if (outer > 1 || most * kMostBands < length) return {{0, length}};
  const int64_t rows = CeilDiv(length, CeilDiv(length, most));
  std::vector<Range> bands;
  for (int64_t first = 0; first < length; first += rows)
    bands.push_back({first, std::min(rows, length - first)});
  return bands;
}

Shape ShapeOf(const std::vector<Range>& box) {
  Shape shape;
  for (const Range& range : box) shape.push_back(range.count);
  return shape;
}

}  // namespace convd
