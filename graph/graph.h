// The one form of a network, for the reader, the importer, the passes and the
// planner. Nodes are kept in an order in which they can run.
#ifndef CONVD_GRAPH_GRAPH_H_
#define CONVD_GRAPH_GRAPH_H_

#include <deque>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "graph/operator.h"

namespace convd {

// Only Graph's methods change the links between values and nodes.
struct Value {
  int id = 0;        // Counts the graph's values, and is never reused.
  std::string name;  // The writer makes it unique, if it is not.
  // What holds in every request. It is missing downstream of an input that has
  // no declared type, and where the graph cannot run.
  std::optional<TensorType> type;
  // What the model says of an input or an output, with -1 for any size.
  std::optional<TensorDesc> declared;

  Node* producer = nullptr;  // Null for an input of the graph.
  // For each node that reads or measures it: in how many places.
  std::map<Node*, int> users;
  bool is_output = false;

  // The node that reads it, if there is one and nothing else needs the value.
  Node* only_user() const {
    const bool one =
        users.size() == 1 && users.begin()->second == 1 && !is_output;
    return one ? users.begin()->first : nullptr;
  }
  // The operator that gives it, if that is a T.
  template <OperatorStruct T>
  const T* From() const;
};

struct Node {
  int id = 0;  // Its place, in a graph that was just read.
  Operator op;
  std::vector<Value*> inputs;
  std::vector<Value*> measured;  // The values whose sizes its formulas use.
  std::vector<Value*> outputs;   // None, once it is erased.

  template <OperatorStruct T>
  const T* As() const {
    return op.As<T>();
  }
  Value* output() const { return outputs[0]; }
  // Its operator and first output, for messages: `max_pool "y"`.
  std::string label() const;

 private:
  friend class Graph;
  Node(int number, Operator operation) : id(number), op(std::move(operation)) {}

  std::list<Node>::iterator place_;
};

template <OperatorStruct T>
const T* Value::From() const {
  return producer == nullptr ? nullptr : producer->As<T>();
}

// Pointers to values and nodes last as long as the graph, even if it is moved
// or they are erased. Adding or changing a node infers its outputs' types.
class Graph {
 public:
  Graph() = default;
  Graph(Graph&&) = default;
  Graph& operator=(Graph&&) = default;

  const std::vector<Value*>& inputs() const { return inputs_; }
  const std::vector<Value*>& outputs() const { return outputs_; }
  const std::list<Node>& nodes() const { return nodes_; }
  // A copy of the order, for a loop that changes the graph.
  std::vector<Node*> NodesInOrder();
  const Value& value(int id) const { return values_[id]; }
  int value_count() const { return static_cast<int>(values_.size()); }

  Value* AddInput(std::string name, std::optional<TensorDesc> declared);
  // `value` is an output of a node, and not yet one of the graph.
  void AddOutput(Value* value);
  // Goes before `next`, or else last. CheckOperator must accept it.
  Node& Add(Operator op, std::vector<Value*> inputs, Node* next = nullptr);

  // Makes `node` compute its outputs in another way, from values before it, and
  // erases what only the old way needed.
  void Rewrite(Node& node, Operator op, std::vector<Value*> inputs);
  // Has `op` give `value`, from the value that it returns, which takes the
  // place of `value` among the outputs of its producer.
  Value* InsertBehind(Value* value, Operator op);
  // Erases it if nothing needs its outputs, and then likewise what it read.
  void EraseIfUnused(Node& node);

  // The outputs' types. An error means that no request can run the node.
  absl::Status Infer(Node& node);
  Operands OperandsOf(const Node& node) const;  // Its inputs must have types.

  // Layers with float32 weights are still to be narrowed: see
  // passes/float16.cc.
  bool compute_float16 = false;

 private:
  Value* NewValue();
  Node& NewNode(Operator op, std::list<Node>::iterator next);
  void Connect(Node& node, std::vector<Value*> inputs);
  // Returns the producers of what it read.
  static std::vector<Node*> Disconnect(Node& node);
  void EraseUnused(std::vector<Node*> candidates);

  std::deque<Value> values_;
  std::list<Node> nodes_;
  std::list<Node> erased_;
  std::vector<Value*> inputs_;
  std::vector<Value*> outputs_;
};

// Adds nodes in front of one, with names after its output.
class Inserter {
 public:
  Inserter(Graph& graph, Node& next) : graph_(graph), next_(next) {}

  // Gives the first output.
  Value* operator()(Operator op, std::vector<Value*> inputs = {});
  Value* Constant(const TensorDesc& desc, std::span<const double> elements);

 private:
  Graph& graph_;
  Node& next_;
};

// Puts "nodes[3]: " and the node's label in an error, where there are several.
absl::Status InNode(const Graph& graph, const Node& node, absl::Status status);

}  // namespace convd

#endif  // CONVD_GRAPH_GRAPH_H_
