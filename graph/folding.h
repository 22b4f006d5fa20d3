// Computes an operator on the host, when all its inputs are constants.
#ifndef CONVD_GRAPH_FOLDING_H_
#define CONVD_GRAPH_FOLDING_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/operator.h"

namespace convd {

// It says what the result would cost before it is computed.
class Folding {
 public:
  // Whether the operator can be computed from these inputs at all.
  static bool IsPossible(const Operator& op, HostInputs inputs);
  // It refers to its arguments, for which IsPossible holds. An error is that of
  // the operator's shape rule.
  static absl::StatusOr<Folding> Of(const Operator& op, HostInputs inputs);

  int64_t output_bytes() const;
  int64_t output_elements() const;
  double operations() const;

  std::vector<HostTensor> Compute() const;

 private:
  Folding(const Operator& op, HostInputs inputs);

  Operands operands() const;

  const Operator* op_;
  HostInputs inputs_;
  std::vector<TensorType> input_types_;
  std::vector<TensorType> output_types_;
};

}  // namespace convd

#endif  // CONVD_GRAPH_FOLDING_H_
