// Elementwise chains, copies and conversions, each in one pass over memory.
#ifndef CONVD_ENGINE_ALGORITHMS_MAP_MAP_H_
#define CONVD_ENGINE_ALGORITHMS_MAP_MAP_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/algorithms/workload.h"
#include "graph/ops/elementwise.h"

namespace convd {

// One step of a chain. ops/map.kernel says what the fields mean.
struct MapStep {
  int code = 0;
  int with = 0;
  float alpha = 0;
  float beta = 0;

  static MapStep Of(const Activation& activation);
  static MapStep Of(op::Function function);
  static MapStep Linear(double scale, double shift);
  // Rounds to a value that `type`, any but float32, holds.
  static MapStep RoundingTo(DataType type);
  // Whether a step can apply it to floats.
  static bool Has(op::Function function) {
    return function <= op::Function::kRound;
  }
};

// What becomes of an integer that does not fit. kOff computes in float32.
enum class IntegerMode : uint8_t { kOff, kSaturate, kWrap };

// Exact work from one integer type to another, for a chain with no step.
struct IntegerWork {
  IntegerMode mode = IntegerMode::kOff;
  // If the chain counts, element i is start + i * step. Below 2^54.
  int64_t start = 0;
  int64_t step = 0;
};

struct MapProblem {
  static constexpr size_t kMaxSources = 3;
  static constexpr size_t kMaxSteps = 6;

  std::vector<View> from;
  View to;
  Shape shape;  // Of all the views.
  std::vector<MapStep> steps;
  bool counts = false;  // The first source is its own index, and is not read.
  IntegerWork integers;

  Sample sample() const;
  Shape extents() const { return shape; }
  void Cut(const std::vector<Range>& box, Piece& piece);
};

Candidates MapCandidates(const MapProblem& problem, const DeviceInfo& device);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_MAP_MAP_H_
