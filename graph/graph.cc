#include "graph/graph.h"

#include <algorithm>

#include "common/quote.h"
#include "graph/ops/constant.h"

namespace convd {
namespace {

bool IsNeeded(const Value* value) {
  return value->is_output || !value->users.empty();
}

}  // namespace

std::string Node::label() const {
  return absl::StrCat(op->name(), " ", Quote(output()->name));
}

std::vector<Node*> Graph::NodesInOrder() {
  std::vector<Node*> order;
  order.reserve(nodes_.size());
  for (Node& node : nodes_) order.push_back(&node);
  return order;
}

Value* Graph::NewValue() {
  return &values_.emplace_back(Value{.id = value_count()});
}

Value* Graph::AddInput(std::string name, std::optional<TensorDesc> declared) {
  Value* input = NewValue();
  input->name = std::move(name);
  if (declared) input->type = TypeOfInput(inputs_.size(), *declared);
  input->declared = std::move(declared);
  return inputs_.emplace_back(input);
}

void Graph::AddOutput(Value* value) {
  value->is_output = true;
  outputs_.push_back(value);
}

Node& Graph::NewNode(Operator op, std::list<Node>::iterator next) {
  const auto id = static_cast<int>(nodes_.size() + erased_.size());
  const auto place = nodes_.insert(next, Node(id, std::move(op)));
  place->place_ = place;
  return *place;
}

Node& Graph::Add(Operator op, std::vector<Value*> inputs, Node* next) {
  Node& node =
      NewNode(std::move(op), next != nullptr ? next->place_ : nodes_.end());
  for (int count = node.op->arity().outputs; count > 0; --count) {
    node.outputs.emplace_back(NewValue())->producer = &node;
  }
  Connect(node, std::move(inputs));
  return node;
}

void Graph::Connect(Node& node, std::vector<Value*> inputs) {
  node.inputs = std::move(inputs);
  for (const Formula& formula : FormulasOf(node.op)) {
    for (const Term& term : formula) {
      const auto* size = std::get_if<AxisOf>(&term);
      if (size != nullptr &&
          std::ranges::count(node.measured, &values_[size->value]) == 0) {
        node.measured.push_back(&values_[size->value]);
      }
    }
  }
  for (Value* value : node.inputs) ++value->users[&node];
  for (Value* value : node.measured) ++value->users[&node];
  Infer(node).IgnoreError();
}

std::vector<Node*> Graph::Disconnect(Node& node) {
  std::vector<Node*> producers;
  for (std::vector<Value*>* list : {&node.inputs, &node.measured}) {
    for (Value* value : std::exchange(*list, {})) {
      value->users.erase(&node);
      if (value->producer != nullptr) producers.push_back(value->producer);
    }
  }
  return producers;
}

void Graph::Rewrite(Node& node, Operator op, std::vector<Value*> inputs) {
  std::vector<Node*> producers = Disconnect(node);
  node.op = std::move(op);
  Connect(node, std::move(inputs));
  EraseUnused(std::move(producers));
}

Value* Graph::InsertBehind(Value* value, Operator op) {
  Node& producer = *value->producer;
  Value* inner = NewValue();
  inner->name = absl::StrCat(value->name, "#", producer.op->name());
  inner->type = value->type;
  inner->producer = &producer;
  std::ranges::replace(producer.outputs, value, inner);
  Node& node = NewNode(std::move(op), std::next(producer.place_));
  node.outputs = {value};
  value->producer = &node;
  Connect(node, {inner});
  return inner;
}

void Graph::EraseIfUnused(Node& node) { EraseUnused({&node}); }

void Graph::EraseUnused(std::vector<Node*> candidates) {
  while (!candidates.empty()) {
    Node& node = *candidates.back();
    candidates.pop_back();
    if (node.outputs.empty() || std::ranges::any_of(node.outputs, IsNeeded)) {
      continue;
    }
    for (Node* producer : Disconnect(node)) candidates.push_back(producer);
    node.outputs.clear();
    node.op = op::Constant{};  // Frees any weights.
    erased_.splice(erased_.end(), nodes_, node.place_);
  }
}

Operands Graph::OperandsOf(const Node& node) const {
  std::vector<const TensorType*> types;
  types.reserve(node.inputs.size());
  for (const Value* input : node.inputs) types.push_back(&*input->type);
  return {node.op->name(), std::move(types), [this](int id) {
            const std::optional<TensorType>& type = values_[id].type;
            return type ? &*type : nullptr;
          }};
}

absl::Status Graph::Infer(Node& node) {
  for (Value* output : node.outputs) output->type.reset();
  const auto has_type = [](const Value* x) { return x->type.has_value(); };
  if (!std::ranges::all_of(node.inputs, has_type)) return absl::OkStatus();
  ASSIGN_OR_RETURN(std::vector<TensorType> types,
                   InferOutputs(node.op, OperandsOf(node)));
  for (size_t index = 0; index < types.size(); ++index) {
    node.outputs[index]->type = std::move(types[index]);
  }
  return absl::OkStatus();
}

Value* Inserter::operator()(Operator op, std::vector<Value*> inputs) {
  const Node& node = graph_.Add(std::move(op), std::move(inputs), &next_);
  for (Value* output : node.outputs) {
    output->name = absl::StrCat(next_.output()->name, "#", node.op->name());
  }
  return node.output();
}

Value* Inserter::Constant(const TensorDesc& desc,
                          std::span<const double> elements) {
  HostTensor tensor = HostTensor::Zeros(desc);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.Set(i, elements[i]);
  return (*this)(op::Constant{{desc, absl::Cord(std::move(tensor.data))}});
}

absl::Status InNode(const Graph& graph, const Node& node, absl::Status status) {
  if (status.ok() || graph.nodes().size() == 1) return status;
  return {status.code(),
          absl::StrCat("nodes[", node.id, "]: ", status.message(), " (in ",
                       node.label(), ")")};
}

}  // namespace convd
