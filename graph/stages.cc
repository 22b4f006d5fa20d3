#include "graph/stages.h"

#include <map>
#include <ranges>
#include <set>

#include "graph/ops/cast.h"

namespace convd {
namespace {

bool ReadsSize(const Node& node) { return node.As<op::ReadSize>() != nullptr; }

// The same operator, with formulas that measure the copies of values.
Operator Renumbered(const Node& node, const std::map<int, Value*>& copies) {
  if (node.measured.empty()) return node.op;
  AttributeMap attributes = node.op->attributes();
  for (auto& [name, attribute] : attributes) {
    auto* scalars = std::get_if<Scalars>(&attribute);
    if (scalars == nullptr) continue;
    for (Scalar& scalar : *scalars) {
      for (Term& term : scalar.formula) {
        if (auto* size = std::get_if<AxisOf>(&term))
          size->value = copies.at(size->value)->id;
      }
    }
  }
  return Operator::FromAttributes(node.op->type(), std::move(attributes))
      .value();
}

class Cutter {
 public:
  explicit Cutter(const Graph& graph)
      : graph_(graph),
        stage_of_(StagesOfValues(graph)),
        constant_(graph.value_count()) {
    for (const Node& node : graph.nodes()) {
      const bool constant =
          !ReadsSize(node) &&
          std::ranges::all_of(node.inputs,
                              [&](const Value* x) { return constant_[x->id]; });
      for (const Value* output : node.outputs) constant_[output->id] = constant;
    }
    for (const Value* output : graph.outputs()) read_later_.insert(output->id);
  }

  // From the last stage on, so that each knows what later ones need of it.
  std::vector<Stage> Run() {
    std::vector<Stage> stages(std::ranges::max(stage_of_) + 1);
    for (int index = std::ssize(stages); index-- > 0;)
      Fill(stages[index], index);
    return stages;
  }

 private:
  // The nodes that stage `index` computes, in reverse, and the values that they
  // read and measure.
  struct Needs {
    std::vector<const Node*> nodes;
    std::set<int> read;
    std::set<int> measured;
  };

  bool IsExported(const Value* value, int index) const {
    return stage_of_[value->id] == index &&
           (read_later_.contains(value->id) ||
            measured_later_.contains(value->id));
  }

  Needs NeedsOf(int index) const {
    Needs needs;
    const auto is_wanted = [&](const Value* y) {
      const bool is_used =
          needs.read.contains(y->id) || needs.measured.contains(y->id);
      return IsExported(y, index) ||
             (is_used && (stage_of_[y->id] == index || constant_[y->id]));
    };
    for (const Node& node : std::views::reverse(graph_.nodes())) {
      if (ReadsSize(node) ? !IsExported(node.output(), index + 1)
                          : std::ranges::none_of(node.outputs, is_wanted))
        continue;
      needs.nodes.push_back(&node);
      for (const Value* x : node.inputs) needs.read.insert(x->id);
      if (ReadsSize(node)) continue;
      for (const Value* x : node.measured) needs.measured.insert(x->id);
    }
    return needs;
  }

  void Fill(Stage& stage, int index) {
    Needs needs = NeedsOf(index);
    std::map<int, Value*> copies;
    needs.measured.insert(needs.read.begin(), needs.read.end());
    for (const int id : needs.measured) {
      const Value& value = graph_.value(id);
      const bool is_given =
          value.producer == nullptr || ReadsSize(*value.producer);
      if (!is_given && (stage_of_[id] == index || constant_[id])) continue;
      stage.inputs.push_back(id);
      copies[id] = stage.graph.AddInput(value.name, std::nullopt);
    }
    std::vector<Value*> sizes;
    for (const Node* node : std::views::reverse(needs.nodes)) {
      const Node& copy = Copy(*node, stage, copies);
      if (ReadsSize(*node)) {
        stage.sizes.push_back({node->output()->id, *node->As<op::ReadSize>()});
        sizes.push_back(copy.output());
        continue;
      }
      for (size_t i = 0; i < node->outputs.size(); ++i) {
        const int id = node->outputs[i]->id;
        copies[id] = copy.outputs[i];
        if (!IsExported(node->outputs[i], index)) continue;
        if (read_later_.contains(id)) {
          stage.outputs.push_back(id);
          stage.graph.AddOutput(copies[id]);
        } else {
          stage.measured.emplace_back(id, copies[id]);
        }
      }
    }
    for (Value* size : sizes) stage.graph.AddOutput(size);
    for (const int id : stage.inputs)
      (needs.read.contains(id) ? read_later_ : measured_later_).insert(id);
  }

  // In place of an op::ReadSize, it copies the integer to an output.
  static const Node& Copy(const Node& node, Stage& stage,
                          const std::map<int, Value*>& copies) {
    std::vector<Value*> inputs;
    inputs.reserve(node.inputs.size());
    for (const Value* x : node.inputs) inputs.push_back(copies.at(x->id));
    const Node& copy = stage.graph.Add(
        ReadsSize(node) ? op::Cast{DataType::kInt64} : Renumbered(node, copies),
        std::move(inputs));
    for (size_t i = 0; i < node.outputs.size(); ++i)
      copy.outputs[i]->name = node.outputs[i]->name;
    stage.nodes.push_back(node.id);
    return copy;
  }

  const Graph& graph_;
  const std::vector<int> stage_of_;
  std::vector<bool> constant_;
  std::set<int> read_later_;
  std::set<int> measured_later_;
};

}  // namespace

std::vector<int> StagesOfValues(const Graph& graph) {
  std::vector<int> stages(graph.value_count());
  for (const Node& node : graph.nodes()) {
    int stage = 0;
    for (const auto* list : {&node.inputs, &node.measured}) {
      for (const Value* x : *list) stage = std::max(stage, stages[x->id]);
    }
    for (const Value* y : node.outputs)
      stages[y->id] = stage + (ReadsSize(node) ? 1 : 0);
  }
  return stages;
}

bool HasStages(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), ReadsSize);
}

std::vector<Stage> CutIntoStages(const Graph& graph) {
  return Cutter(graph).Run();
}

}  // namespace convd
