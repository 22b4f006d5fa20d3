// The work of one region of a graph, as an algorithm sees it.
//
// That of a layer is a Problem. Each other kind is a struct in the folder of
// the algorithm that serves it, with these members:
//
//   from      A vector of the Views that it reads.
//   to        The View that it writes.
//   sample()  A small problem that takes the same kernels, to check them with.
//
// A problem that may pass one binding has two more, by which the planner cuts
// it:
//
//   extents()        The sizes of the axes whose cells it can compute apart.
//   Cut(box, piece)  Shrinks it to a range of each, and takes its views' parts.
#ifndef CONVD_ENGINE_ALGORITHMS_WORKLOAD_H_
#define CONVD_ENGINE_ALGORITHMS_WORKLOAD_H_

#include <any>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "common/problem.h"
#include "engine/plan/piece.h"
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
  Workload(T problem) : output_type_(problem.to.type), kind_(&kKind<T>) {
    problem.to.buffer = kOutputBuffer;
    for (View& view : problem.from) {
      view.buffer = InputBuffer(input_types_.size());
      input_types_.push_back(view.type);
    }
    problem_ = std::make_shared<std::any>(std::move(problem));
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

  // These are not of a layer.
  std::span<const View> from() const { return kind_->from(*this); }
  const View& to() const { return kind_->to(*this); }
  Sample sample() const;
  // Empty if it cannot be cut.
  Shape extents() const { return kind_->extents(*this); }
  Workload Cut(const std::vector<Range>& box, Piece& piece) const {
    return kind_->cut(*this, box, piece);
  }

 private:
  // The members of one kind of problem.
  struct Kind {
    std::span<const View> (*from)(const Workload&);
    const View& (*to)(const Workload&);
    Sample (*sample)(const Workload&);
    Shape (*extents)(const Workload&);
    Workload (*cut)(const Workload&, const std::vector<Range>&, Piece&);
  };
  template <typename T>
  static const Kind kKind;

  std::shared_ptr<const std::any> problem_;
  std::vector<DataType> input_types_;
  DataType output_type_;
  const Kind* kind_ = nullptr;
};

// A workload that computes what `op` makes of dense, row-major `inputs`. The
// operator's own Evaluate gives the right answer.
struct Sample {
  Workload workload;
  Operator op;
  std::vector<TensorDesc> inputs;
};

inline Sample Workload::sample() const { return kind_->sample(*this); }

template <typename T>
constexpr Workload::Kind Workload::kKind = {
    [](const Workload& self) { return std::span(self.As<T>()->from); },
    [](const Workload& self) -> const View& { return self.As<T>()->to; },
    [](const Workload& self) { return self.As<T>()->sample(); },
    [](const Workload& self) {
      if constexpr (requires { &T::Cut; }) return self.As<T>()->extents();
      return Shape();
    },
    [](const Workload& self, [[maybe_unused]] const std::vector<Range>& box,
       [[maybe_unused]] Piece& piece) {
      T part = *self.As<T>();
      if constexpr (requires { &T::Cut; }) part.Cut(box, piece);
      return Workload(std::move(part));
    }};

// A universal plan with a problem's buffers, and no step yet.
inline Plan StartPlan(std::span<const View> from, const View& to) {
  Plan plan;
  plan.universal = true;
  plan.variant = "generic";
  for (int index = 0; index < std::ssize(from); ++index) {
    plan.Add({Role::kInput, from[index].buffer_bytes, index});
    if (index == 0) plan.Add({Role::kOutput, to.buffer_bytes});
  }
  return plan;
}

}  // namespace convd

#endif  // CONVD_ENGINE_ALGORITHMS_WORKLOAD_H_
