// A short way to write graphs in tests, and to see what passes make of them.
#ifndef CONVD_TESTS_GRAPH_TEST_GRAPH_H_
#define CONVD_TESTS_GRAPH_TEST_GRAPH_H_

#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "graph/ops/activation.h"
#include "graph/ops/constant.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/layer.h"
#include "graph/passes/pass.h"
#include "graph/printer.h"
#include "gtest/gtest.h"

namespace convd::testing {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using enum ActivationKind;
using enum op::Function;

// `values` are repeated to fill it.
inline ConstantTensor Filled(const TensorDesc& desc,
                             const std::vector<double>& values) {
  HostTensor tensor = HostTensor::Zeros(desc);
  for (int64_t i = 0; i < tensor.size(); ++i)
    tensor.Set(i, values[i % values.size()]);
  return {desc, absl::Cord(tensor.data)};
}

// A 1x1 convolution from two channels to two.
inline op::Layer SmallLayer(const std::vector<double>& weights = {1, 2, 3, 4},
                            DataType type = DataType::kFloat32) {
  op::Layer layer;
  layer.Set(Slot::kWeights, Filled({type, {2, 2, 1, 1}}, weights));
  return layer;
}

inline std::vector<double> NumbersOf(const HostTensor& tensor) {
  std::vector<double> numbers(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) numbers[i] = tensor.Number(i);
  return numbers;
}

// Of the layer that gives `value`.
inline std::vector<double> NumbersOf(const Value* value, Slot slot) {
  const op::Layer& layer = *value->From<op::Layer>();
  return NumbersOf({*layer.constants[slot], std::string(*layer.data[slot])});
}

// A graph with the input `x_`, of two channels.
class GraphTest : public ::testing::Test {
 protected:
  Value* Add(const Operator& op, std::vector<Value*> inputs = {}) {
    EXPECT_EQ(CheckOperator(op, inputs.size()), absl::OkStatus());
    return graph_.Add(op, std::move(inputs)).output();
  }
  Value* Constant(const Shape& shape, const std::vector<double>& values) {
    return Add(op::Constant{Filled({.shape = shape}, values)});
  }
  Value* Conv(Value* x) { return Add(SmallLayer(), {x}); }
  Value* Activate(Value* x, ActivationKind kind, float alpha = 0,
                  float beta = 0) {
    return Add(op::Activation{{kind, alpha, beta}}, {x});
  }
  Value* Apply(op::Function kind, Value* a, Value* b) {
    return Add(op::Elementwise{kind}, {a, b});
  }

  // Makes `outputs` those of the graph, and runs the pass. Gives what each node
  // then does, but for the constants.
  std::vector<std::string> After(absl::Status (*pass)(Graph&, PassContext&),
                                 const std::vector<Value*>& outputs) {
    for (Value* output : outputs) graph_.AddOutput(output);
    EXPECT_EQ(pass(graph_, context_), absl::OkStatus());
    std::vector<std::string> work;
    for (const Node& node : graph_.nodes()) {
      if (node.As<op::Constant>() == nullptr) work.push_back(Describe(node));
    }
    return work;
  }

  Graph graph_;
  PassContext context_;
  Value* x_ = graph_.AddInput("x", TensorDesc{.shape = {-1, 2, 4, 4}});
};

}  // namespace convd::testing

#endif  // CONVD_TESTS_GRAPH_TEST_GRAPH_H_
