// Turns a filter's sums into elements of any type and order.
#ifndef CONVD_ENGINE_ALGORITHMS_FILTER_COMBINE_H_
#define CONVD_ENGINE_ALGORITHMS_FILTER_COMBINE_H_

#include <vector>

#include "engine/algorithms/algorithm.h"
#include "engine/algorithms/workload.h"

namespace convd {

struct CombineProblem {
  // `a` is a sum, `a2` its second part, and `b` the other array's element.
  enum class Form : uint8_t {
    kCopy,      // a
    kSum,       // a + a2
    kQuotient,  // a / a2, and NaN where a2 is 0
    // The steps of Richardson-Lucy, as scikit-image has them.
    kOneHalf,  // 0.5
    kRatio,    // b / (a + 1e-12)
    kProduct,  // a b
  };

  // The sums, in the type to compute in, and the other array, of any type.
  std::vector<View> from;
  View to;
  Shape shape;  // Of all the views.
  Form form = Form::kCopy;
  int64_t second = 0;  // From a sum to its second part.
  bool adds = false;   // b is added in the end, in the result's type.
  bool whole = false;  // As in op::Filter.

  Sample sample() const;
};

Candidates CombineCandidates(const CombineProblem& problem,
                             const DeviceInfo& device);

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_FILTER_COMBINE_H_
