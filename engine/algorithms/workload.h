// The work of one region of a graph, as an algorithm sees it.
//
// That of a layer is a Problem. Each other kind is a struct in the folder of
// the algorithm that serves it, with these members:
//
//   from      A vector of the Views that it reads.
//   to        The View that it writes.
//   sample()  A small problem that takes the same kernels, to check them with.
#ifndef CONVD_ENGINE_ALGORITHMS_WORKLOAD_H_
#define CONVD_ENGINE_ALGORITHMS_WORKLOAD_H_

#include <any>
#include <memory>
#include <utility>
#include <vector>

#include "common/problem.h"
#include "engine/plan/plan.h"
#include "engine/plan/view.h"
#include "graph/operator.h"

namespace convd {

struct Sample;

template <typename T>
concept OperatorProblem = requires(T problem) {
  problem.from[0] = problem.to;
  &T::sample;
};

// Holds a problem of any kind. It is immutable, and cheap to copy.
class Workload {
 public:
  // NOLINTBEGIN(google-explicit-constructor): each problem is a workload.
  Workload(const Problem& layer)
      : problem_(std::make_shared<std::any>(layer)),
        input_types_(layer.residual ? 2 : 1, layer.type),
        output_type_(layer.type) {}
  // It numbers the views' buffers as they are in the problem's plans.
  template <OperatorProblem T>
  Workload(T problem) : output_type_(problem.to.type) {
    problem.to.buffer = kOutputBuffer;
    for (View& view : problem.from) {
      view.buffer = InputBuffer(input_types_.size());
      input_types_.push_back(view.type);
    }
    problem_ = std::make_shared<std::any>(std::move(problem));
    sample_ = [](const Workload& self) { return self.As<T>()->sample(); };
  }
  // NOLINTEND(google-explicit-constructor)

  // Null if it is of another kind.
  template <typename T>
  const T* As() const {
    return std::any_cast<T>(problem_.get());
  }
  const Problem* layer() const { return As<Problem>(); }

  const std::vector<DataType>& input_types() const { return input_types_; }
  DataType output_type() const { return output_type_; }
  Sample sample() const;  // Not of a layer.

 private:
  std::shared_ptr<const std::any> problem_;
  std::vector<DataType> input_types_;
  DataType output_type_;
  Sample (*sample_)(const Workload& self) = nullptr;
};

// A workload that computes what `op` makes of dense, row-major `inputs`. The
// operator's own Evaluate gives the right answer.
struct Sample {
  Workload workload;
  Operator op;
  std::vector<TensorDesc> inputs;
};

inline Sample Workload::sample() const { return sample_(*this); }

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_WORKLOAD_H_
