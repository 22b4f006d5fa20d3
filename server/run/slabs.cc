#include "server/run/slabs.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/invalid.h"

namespace convd {
namespace {

constexpr int64_t kMostCuts = 1 << 18;  // Of all axes. It bounds the reply.
// Short rows are slow to copy, and stores keep squares. These count as halos.
constexpr double kLastAxisCells = 256;
constexpr double kFilteredAxisCells = 16;

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// An axis whose slabs each give `step` outputs.
struct CutAxis : SlabAxis {
  int64_t step = 1;

  bool is_cut() const { return may_cut && step + halo < size; }
  int64_t length() const { return is_cut() ? step + halo : size; }
  int64_t count() const { return is_cut() ? DivideUp(outputs, step) : 1; }
  // The least step that takes as few slabs as `most` does.
  int64_t Even(int64_t most) const {
    return DivideUp(outputs, DivideUp(outputs, most));
  }
  // The next step that makes the slabs smaller.
  std::optional<int64_t> Smaller() const {
    const int64_t most = length() - halo - 1;
    if (!may_cut || most < 1) return std::nullopt;
    return Even(most - most / 8);
  }
};

double BytesOf(std::span<const CutAxis> axes, CellBytes bytes) {
  auto input = static_cast<double>(bytes.input);
  auto output = static_cast<double>(bytes.output);
  for (const CutAxis& axis : axes) {
    input *= static_cast<double>(axis.length());
    output *= static_cast<double>(axis.length() + axis.outputs - axis.size);
  }
  return input + output;
}

// Cuts once more where that wastes least. Unless it `must`, it leaves every
// slab twice as many outputs as halo. Returns whether it could.
bool CutFiner(std::span<CutAxis> axes, bool must) {
  CutAxis* best = nullptr;
  double least_waste = std::numeric_limits<double>::infinity();
  for (CutAxis& axis : axes) {
    const std::optional<int64_t> step = axis.Smaller();
    if (!step || (!must && *step < 2 * axis.halo)) continue;
    const double cost = &axis == &axes.back() ? kLastAxisCells
                        : axis.halo > 0       ? kFilteredAxisCells
                                              : 0;
    const double waste =
        (static_cast<double>(axis.halo) + cost) / static_cast<double>(*step);
    if (waste < least_waste) {
      least_waste = waste;
      best = &axis;
    }
  }
  if (best != nullptr) best->step = *best->Smaller();
  return best != nullptr;
}

void Set(v1::Span& span, int64_t start, int64_t count) {
  span.set_start(start);
  span.set_count(count);
}

void AddCuts(const CutAxis& axis, v1::AxisCuts& cuts) {
  const int64_t length = axis.length();
  const int64_t step = axis.is_cut() ? axis.step : axis.outputs;
  for (int64_t first = 0; first < axis.outputs; first += step) {
    int64_t start = first - axis.before;
    if (!axis.wraps || !axis.is_cut()) {
      start = std::clamp<int64_t>(start, 0, axis.size - length);
    }
    v1::Cut& cut = *cuts.add_cuts();
    cut.set_skip(first - start);
    Set(*cut.mutable_writes(), first, std::min(step, axis.outputs - first));
    start = (start % axis.size + axis.size) % axis.size;
    const int64_t to_end = std::min(length, axis.size - start);
    Set(*cut.add_reads(), start, to_end);
    if (to_end < length) Set(*cut.add_reads(), 0, length - to_end);
  }
}

}  // namespace

absl::Status CutIntoSlabs(std::span<const SlabAxis> whole, CellBytes bytes,
                          const v1::SlabLimits& limits,
                          v1::ConvolveResponse& response) {
  const auto& most = limits.max_outputs();
  if ((!most.empty() && std::cmp_not_equal(most.size(), whole.size())) ||
      std::ranges::any_of(most, [](int64_t count) { return count < 0; })) {
    return Invalid(
        "slabs.max_outputs must be empty, or have a count for each "
        "of the image's ",
        whole.size(), " axes");
  }
  std::vector<CutAxis> axes;
  for (int i = 0; i < std::ssize(whole); ++i) {
    CutAxis& axis = axes.emplace_back(CutAxis{whole[i], whole[i].outputs});
    // Not evened out: a client may want the cuts between its store's chunks.
    if (i < most.size() && most[i] > 0) {
      axis.step = std::min(most[i], axis.outputs);
    }
  }
  const auto passes = [&](int64_t limit) {
    return limit > 0 && BytesOf(axes, bytes) > static_cast<double>(limit);
  };
  while (passes(limits.preferred_bytes()) && CutFiner(axes, false)) {
  }
  while (passes(limits.max_bytes())) {
    if (CutFiner(axes, false) || CutFiner(axes, true)) continue;
    return absl::ResourceExhaustedError(absl::StrCat(
        "the least slab that the kernel allows has ", BytesOf(axes, bytes),
        " bytes, which passes the limit of ", limits.max_bytes(),
        " that --max-message-bytes or the device sets"));
  }
  int64_t count = 0;
  for (const CutAxis& axis : axes) count += axis.count();
  if (count > kMostCuts) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the slabs need ", count,
                     " cuts, which passes the limit of ", kMostCuts));
  }
  for (const CutAxis& axis : axes) AddCuts(axis, *response.add_axes());
  response.set_slab_bytes(static_cast<int64_t>(BytesOf(axes, bytes)));
  return absl::OkStatus();
}

}  // namespace convd
