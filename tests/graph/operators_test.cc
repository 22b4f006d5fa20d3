// What must hold of every operator.
#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "engine/regions/lowerings.h"
#include "graph/ops/concat.h"
#include "graph/ops/mat_mul.h"
#include "graph/ops/reduction.h"
#include "graph/proto/reader.h"
#include "graph/proto/writer.h"
#include "graph/shapes.h"
#include "tests/graph/examples.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

struct WithoutBatchRule {
  static constexpr std::string_view kType = "careless";
  void Attributes(AttributeCodec& /*a*/) {}
  absl::StatusOr<TensorType> Infer(const Operands& in) const { return in[0]; }
};
struct WithBatchRule : WithoutBatchRule {
  BatchAnswer Batch(const BatchQuery& query) const { return query.Stays(); }
};
static_assert(!OperatorStruct<WithoutBatchRule> &&
              OperatorStruct<WithBatchRule>);

// One node, whose inputs have these shapes.
Graph GraphOf(const Operator& op, const std::vector<Shape>& shapes,
              std::vector<DataType> types = {}) {
  Graph graph;
  types.resize(shapes.size(), DataType::kFloat32);
  for (size_t i = 0; i < shapes.size(); ++i)
    graph.AddInput("", TensorDesc{types[i], shapes[i]});
  for (Value* output : graph.Add(op, graph.inputs()).outputs)
    graph.AddOutput(output);
  return graph;
}

// The first output.
HostTensor Evaluate(const Operator& op, const std::vector<HostTensor>& inputs) {
  std::vector<Shape> shapes;
  std::vector<DataType> types;
  std::vector<const HostTensor*> pointers;
  for (const HostTensor& input : inputs) {
    shapes.push_back(input.shape());
    types.push_back(input.desc.type);
    pointers.push_back(&input);
  }
  const Graph graph = GraphOf(op, shapes, types);
  std::vector<HostTensor> outputs;
  for (const Value* y : graph.outputs())
    outputs.push_back(HostTensor::Zeros(y->type->desc()));
  op->Evaluate(graph.OperandsOf(graph.nodes().front()), pointers, outputs);
  return outputs[0];
}

// Two requests that are joined along `axis` must each get what they would
// alone.
void ExpectIndependent(const OperatorExample& example, int axis,
                       int output_axis) {
  std::mt19937 random(axis);
  const auto noise = [&](size_t input) {
    const DataType type = input < example.types.size() ? example.types[input]
                                                       : DataType::kFloat32;
    HostTensor tensor = HostTensor::Zeros({type, example.inputs[input]});
    for (int64_t i = 0; i < tensor.size(); ++i) {
      tensor.Set(i, std::uniform_real_distribution(-2.0, 2.0)(random));
    }
    return tensor;
  };
  std::vector<HostTensor> first;
  while (first.size() < example.inputs.size())
    first.push_back(noise(first.size()));
  std::vector<HostTensor> second = first;
  std::vector<HostTensor> both = first;
  for (const size_t i : example.sampled) {
    second[i] = noise(i);
    both[i] = Evaluate(op::Concat{axis}, {first[i], second[i]});
  }
  std::vector<HostTensor> alone = {Evaluate(example.op, first),
                                   Evaluate(example.op, second)};
  for (HostTensor& y : alone) {
    const TensorDesc desc{.shape = y.shape()};
    y = {desc, std::string(Filled(desc, NumbersOf(y)).data)};
  }
  EXPECT_EQ(NumbersOf(Evaluate(example.op, both)),
            NumbersOf(Evaluate(op::Concat{output_axis}, alone)));
}

// As OperatorExample::batching has it.
char Batching(const OperatorExample& example, int axis) {
  std::vector<Shape> doubled = example.inputs;
  for (const size_t i : example.sampled) {
    if (axis < std::ssize(doubled[i])) doubled[i][axis] *= 2;
  }
  const Graph small = GraphOf(example.op, example.inputs, example.types);
  const Graph large = GraphOf(example.op, doubled, example.types);
  if (!large.outputs()[0]->type) return '.';
  const Shape shape = small.outputs()[0]->type->desc().shape;
  const Shape larger = large.outputs()[0]->type->desc().shape;
  const auto grows = static_cast<int>(std::ranges::mismatch(shape, larger).in1 -
                                      shape.begin());
  if (grows == std::ssize(shape) ||
      TensorDesc{.shape = larger}.elements() !=
          2 * TensorDesc{.shape = shape}.elements()) {
    return '.';
  }
  const Operands in = small.OperandsOf(small.nodes().front());
  BatchAnswer answer;
  for (const size_t i : example.sampled) {
    answer = example.op->Batch(
        {in, i, {axis}, shape, grows, example.inputs[i][axis]});
    if (!answer) return '-';
  }
  if (answer->outer > 1) return '*';
  if (example.op->can_evaluate())
    ExpectIndependent(example, axis, answer->axis);
  return static_cast<char>('0' + answer->axis);
}

TEST(Operators, EachHasAnExampleAndALowering) {
  // The first two have no input, and the last gives no data.
  std::set<std::string_view> types = {"constant", "range", "read_size"};
  for (const OperatorExample& example : AllExamples())
    types.insert(example.op->type());
  for (const std::string_view type : Operator::AllTypes()) {
    const auto op = Operator::FromAttributes(type, {});
    if (op.ok() && (*op)->is_composite()) continue;
    EXPECT_TRUE(types.contains(type)) << type;
    EXPECT_NE(FindLowering(type), nullptr) << type;
  }
}

TEST(BatchRules, AllowOnlyWhatKeepsSamplesApart) {
  for (const OperatorExample& example : AllExamples()) {
    SCOPED_TRACE(ToString(GraphOf(example.op, example.inputs, example.types)));
    std::string found;
    for (int axis = 0; axis < std::ssize(example.inputs[example.sampled[0]]);
         ++axis) {
      found += Batching(example, axis);
    }
    EXPECT_EQ(found, example.batching);
  }
}

// Another input may make an axis of the output grow, as in x @ x.
TEST(BatchRules, ForbidASummedAxisWhateverElseGrows) {
  for (const auto& [op, inputs] :
       std::vector<std::pair<Operator, std::vector<Shape>>>{
           {op::MatMul{}, {{3, 3, 3}, {3, 3, 3}}},
           {op::Reduction{op::Reduction::Kind::kMax, {1}}, {{3, 3, 3}}}}) {
    const Graph graph = GraphOf(op, inputs);
    const Operands in = graph.OperandsOf(graph.nodes().front());
    const Shape output = graph.outputs()[0]->type->desc().shape;
    EXPECT_EQ(op->Batch({in, inputs.size() - 1, {1}, output, 1, 3}),
              std::nullopt)
        << op->type();
  }
}

// A layer's samples may not come from a spatial axis that is as long as the
// batch.
TEST(BatchRules, ALayerTakesSamplesOnlyOnItsFirstAxis) {
  const Operator layer = SmallLayer();
  const Graph graph = GraphOf(layer, {{2, 2, 2, 2}});
  const Operands in = graph.OperandsOf(graph.nodes().front());
  EXPECT_EQ(layer->Batch({in, 0, {2}, {2, 2, 2, 2}, 0, 2}), std::nullopt);
}

TEST(Operators, AreReadAsTheyWereWritten) {
  for (const OperatorExample& example : AllExamples()) {
    const v1::Graph written =
        WriteGraph(GraphOf(example.op, example.inputs, example.types));
    const absl::StatusOr<Graph> read = ReadGraph(written);
    ASSERT_EQ(read.status(), absl::OkStatus()) << example.op->type();
    EXPECT_EQ(WriteGraph(*read).DebugString(), written.DebugString());
    EXPECT_EQ(read->nodes().front().op->attributes().size(),
              example.op->attributes().size());
  }
}

// Whichever sizes are left free, a size that is inferred holds for the example.
TEST(Operators, SymbolicShapesAgreeWithFixedOnes) {
  std::mt19937 random(0);
  for (const OperatorExample& example : AllExamples()) {
    const Graph fixed = GraphOf(example.op, example.inputs, example.types);
    for (int round = 0; round < 20; ++round) {
      std::vector<Shape> shapes = example.inputs;
      for (Shape& shape : shapes) {
        for (int64_t& size : shape) size = random() % 2 == 0 ? size : -1;
      }
      const Graph free = GraphOf(example.op, shapes, example.types);
      SCOPED_TRACE(ToString(free));
      ASSERT_EQ(CheckDeclaredShapes(free), absl::OkStatus());
      const SymbolicShape& shape = free.outputs()[0]->type->shape;
      const SymbolicShape& wanted = fixed.outputs()[0]->type->shape;
      ASSERT_EQ(shape.size(), wanted.size());
      for (size_t i = 0; i < shape.size(); ++i)
        EXPECT_FALSE(AlwaysDiffer(shape[i], wanted[i]));
    }
  }
}

}  // namespace
}  // namespace convd::testing
