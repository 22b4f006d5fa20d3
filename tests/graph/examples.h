// An example of every operator that has inputs.
#ifndef CONVD_TESTS_GRAPH_EXAMPLES_H_
#define CONVD_TESTS_GRAPH_EXAMPLES_H_

#include <string>
#include <vector>

#include "graph/operator.h"

namespace convd::testing {

struct OperatorExample {
  Operator op;
  std::vector<Shape> inputs;  // A formula measures value 0, the first.
  // What the batch rule says if the samples lie along each axis in turn: the
  // axis of the output that they go to, '*' if they are interleaved there, '-'
  // if it forbids batching, and '.' if the output does not grow with that axis
  // alone.
  std::string batching;
  std::vector<size_t> sampled = {0};  // The inputs that hold the samples.
  std::vector<DataType> types;  // Of the first inputs, unless all are float32.
};

std::vector<OperatorExample> AllExamples();

}  // namespace convd::testing

#endif  // CONVD_TESTS_GRAPH_EXAMPLES_H_
