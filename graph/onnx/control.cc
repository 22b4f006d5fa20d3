// Converts If, and loops and sequences whose length is known at load.
#include <utility>

#include "graph/onnx/onnx_node.h"
#include "graph/ops/select.h"
#include "graph/ops/split.h"

namespace convd::importer {
namespace {

using Tensors = std::vector<Tensor>;

// The outputs of the graph in an attribute, of which there must be `count`.
Tensors BranchOf(const OnnxNode& n, std::string_view name, size_t count,
                 const Tensors& inputs = {}) {
  const OnnxAttribute* attribute = n.Read(name);
  Tensors outputs;
  if (attribute != nullptr && attribute->graph != nullptr)
    outputs = n.branch(*attribute->graph, inputs);
  if (outputs.size() != count)
    n.g.Refuse(name, " must be a graph with ", count, " outputs");
  outputs.resize(count);
  return outputs;
}

Tensor Stacked(GraphBuilder& g, Tensors items, int64_t axis) {
  for (Tensor& item : items)
    item = g.Unsqueeze(item, g.Axis(axis, item.rank + 1));
  return g.Concat(std::move(items), axis);
}

// It is unrolled.
Tensor Loop(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const auto known = [&](const Tensor& x) {
    if (x.is_constant() && x.host->size() == 1) return x.host->Number(0);
    g.Fail(
        absl::UnimplementedError("its number of rounds must be known at load; "
                                 "export by tracing, with fixed sizes"));
    return 0.0;
  };
  const double rounds = n.Has(0) ? known(n.In(0)) : kPastAnySize;
  // The body's inputs: the round's number, the condition and the loop's
  // variables.
  Tensors state = {{}, n.Has(1) ? n.In(1) : g.Number(1, DataType::kBool)};
  while (state.size() < n.inputs.size())
    state.push_back(n.Has(state.size()) ? *n.inputs[state.size()]
                                        : n.In(state.size()));
  const size_t variables = state.size() - 2;
  if (n.outputs.size() < variables)
    return g.Refuse("it needs an output for each variable");
  std::vector<Tensors> scans(n.outputs.size() - variables);
  n.Ignore({"body"});
  for (int64_t round = 0;
       static_cast<double>(round) < rounds &&
       (!n.Has(1) || known(state[1]) != 0) && g.status().ok();
       ++round) {
    state[0] = g.Integer(Scalar::Integer(round));
    const Tensors results = BranchOf(n, "body", 1 + n.outputs.size(), state);
    std::copy_n(results.begin(), 1 + variables, state.begin() + 1);
    for (size_t i = 0; i < scans.size(); ++i) {
      if (scans[i].emplace_back(results[1 + variables + i]).items)
        return n.Unsupported("a scan of sequences");
    }
  }
  n.outputs.assign(state.begin() + 2, state.end());
  for (const Tensors& scan : scans) n.outputs.emplace_back(Stacked(g, scan, 0));
  return {};
}

// Unless the condition is known at load, both branches are computed.
Tensor If(OnnxNode& n) {
  GraphBuilder& g = n.g;
  n.Ignore({"then_branch", "else_branch"});
  const Scalar condition = g.ReadSize(
      g.Cast(g.Reshape(g.Cast(n.In(0), DataType::kBool), {}), DataType::kInt64),
      0, 1);
  const Tensors first = BranchOf(
      n, condition.Is(0) ? "else_branch" : "then_branch", n.outputs.size());
  n.outputs.assign(first.begin(), first.end());
  if (condition.known()) return {};
  const Tensors second = BranchOf(n, "else_branch", first.size());
  for (size_t i = 0; i < first.size(); ++i) {
    if (first[i].items || second[i].items)
      return n.Unsupported("a sequence that depends on a condition");
    n.outputs[i] = g.Apply(op::Select{condition}, {first[i], second[i]});
  }
  return {};
}

Tensor SequenceOf(const OnnxNode& n, Tensors items) {
  if (std::ssize(items) > kMaxInputs)
    return n.g.Refuse("a sequence may have ", kMaxInputs, " tensors");
  return {.items = std::make_shared<const Tensors>(std::move(items))};
}

Tensors ItemsOf(const OnnxNode& n) {
  if (n.Has(0) && n.inputs[0]->items) return *n.inputs[0]->items;
  n.g.Refuse("input 0 must be a sequence");
  return {};
}

// Input `input`, as one of `count` places. It is the last if it is absent.
int PositionOf(const OnnxNode& n, size_t input, size_t length, size_t count) {
  if (!n.Has(input)) return n.g.Axis(-1, static_cast<int>(count));
  const int64_t position = n.g.Known({n.Real("position", 0, input)})[0];
  const int64_t place =
      position < 0 ? position + static_cast<int64_t>(length) : position;
  if (place >= 0 && std::cmp_less(place, count)) return static_cast<int>(place);
  n.g.Refuse("the position ", position, " is out of range");
  return 0;
}

Tensor SequenceConstruct(OnnxNode& n) { return SequenceOf(n, n.AllInputs()); }

Tensor SequenceEmpty(OnnxNode& n) {
  n.Ignore({"dtype"});  // Its tensors will have their own.
  return SequenceOf(n, {});
}

Tensor SequenceAt(OnnxNode& n) {
  const Tensors items = ItemsOf(n);
  const int place = PositionOf(n, 1, items.size(), items.size());
  return n.g.status().ok() ? items[place] : Tensor();
}

Tensor SequenceInsert(OnnxNode& n) {
  Tensors items = ItemsOf(n);
  items.insert(items.begin() + PositionOf(n, 2, items.size(), items.size() + 1),
               n.In(1));
  return SequenceOf(n, std::move(items));
}

Tensor SequenceLength(OnnxNode& n) {
  return n.g.Integer(static_cast<double>(ItemsOf(n).size()));
}

Tensor ConcatFromSequence(OnnxNode& n) {
  const int64_t axis = n.Int("axis", 0);
  return n.Int("new_axis", 0) != 0 ? Stacked(n.g, ItemsOf(n), axis)
                                   : n.g.Concat(ItemsOf(n), axis);
}

Tensor SplitToSequence(OnnxNode& n) {
  GraphBuilder& g = n.g;
  const Tensor x = n.In(0);
  const int axis = g.Axis(n.Int("axis", 0), x.rank);
  const bool drops_axis = n.Int("keepdims", 1) == 0 && !n.Has(1);
  Scalars sizes = n.List("split", 1);
  if (!n.Has(1) || n.In(1).rank == 0) {
    const Shape known =
        g.Known({g.SizeOf(x, axis), sizes.empty() ? 1 : sizes[0]});
    if (known[1] < 1 || known[0] / known[1] >= kMaxInputs)
      return g.Refuse("it must make 1 to ", kMaxInputs, " parts");
    sizes.clear();
    for (int64_t left = known[0]; left > 0; left -= known[1])
      sizes.push_back(Scalar::Integer(std::min(left, known[1])));
  }
  Tensors parts = g.ApplyAll(op::Split{axis, sizes}, {x});
  for (Tensor& part : parts) part = drops_axis ? g.Without(part, {axis}) : part;
  return SequenceOf(n, std::move(parts));
}

}  // namespace

std::span<const Converter> ControlConverters() {
  static constexpr Converter kConverters[] = {
      {"ConcatFromSequence", ConcatFromSequence},
      {"If", If},
      {"Loop", Loop},
      {"SequenceAt", SequenceAt},
      {"SequenceConstruct", SequenceConstruct},
      {"SequenceEmpty", SequenceEmpty},
      {"SequenceInsert", SequenceInsert},
      {"SequenceLength", SequenceLength},
      {"SplitToSequence", SplitToSequence},
  };
  return kConverters;
}

}  // namespace convd::importer
