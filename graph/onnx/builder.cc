#include "graph/onnx/builder.h"

#include <algorithm>
#include <utility>

#include "common/quote.h"
#include "graph/folding.h"
#include "graph/ops/cast.h"
#include "graph/ops/constant.h"
#include "graph/ops/expand.h"
#include "graph/ops/read_size.h"
#include "graph/shapes.h"

namespace convd::importer {
namespace {

// Tensors with formulas are lists of sizes. The device computes a larger one.
constexpr int64_t kMostFoldedFormulas = 1024;

int64_t BytesOf(const Formula& formula) {
  return (std::ssize(formula) + 8) * int64_t{sizeof(Term)};
}

Tensor TensorOf(Value* value) {
  return {value->type->element, value->type->rank(), value};
}

}  // namespace

Tensor Tensor::OnHost(HostTensor tensor, MemoryReservation memory) {
  return {tensor.desc.type, tensor.rank(), nullptr,
          std::make_shared<const MeteredTensor>(
              MeteredTensor{std::move(tensor), std::move(memory)})};
}

Tensor GraphBuilder::Fail(const absl::Status& status) {
  status_.Update(status);
  return {};
}

void GraphBuilder::ClearStatus() {
  status_ = absl::OkStatus();
  std::erase_if(uploaded_, [](const auto& entry) { return !entry.second; });
}

bool GraphBuilder::Spend(int64_t& left, int64_t amount,
                         std::string_view message) {
  left -= amount;
  if (left < 0) Fail(absl::ResourceExhaustedError(message));
  return status_.ok();
}

bool GraphBuilder::SpendOnFolding(int64_t bytes, MemoryReservation& memory) {
  if (Spend(left_.folded_bytes, bytes,
            "computing the model's constants would take too much memory")) {
    Fail(memory.Add(bytes + int64_t{sizeof(MeteredTensor)}));
  }
  return status_.ok();
}

Tensor GraphBuilder::AddInput(const std::string& name, const TensorDesc& desc) {
  Value* input = graph_.AddInput(name, desc);
  named_.insert(input);
  return TensorOf(input);
}

void GraphBuilder::Name(const Tensor& tensor, const std::string& name) {
  for (Value* value : std::exchange(unnamed_, {})) {
    value->name = absl::StrCat(name, "#", value->id);
  }
  if (tensor.value != nullptr && named_.insert(tensor.value).second) {
    tensor.value->name = name;
  }
}

void GraphBuilder::AddOutput(const Tensor& tensor, const std::string& name,
                             Shape declared) {
  if (tensor.items) {
    Fail(absl::UnimplementedError(
        "the output " + Quote(name) +
        " is a sequence; give its tensors one by one"));
    return;
  }
  Tensor output = tensor;
  if (tensor.value == nullptr || tensor.value->name != name) {
    const DataType type =
        tensor.type == DataType::kFloat64 ? DataType::kFloat32 : tensor.type;
    output = Emit(op::Cast{type}, {tensor})[0];
    Name(output, name);
  } else if (tensor.value->producer == nullptr || tensor.value->is_output) {
    Refuse("the output ", Quote(name), " is an input, or is listed twice");
  }
  if (!status_.ok()) return;
  if (std::ssize(declared) != output.rank) declared.assign(output.rank, -1);
  output.value->declared = {output.type, std::move(declared)};
  graph_.AddOutput(output.value);
}

Graph GraphBuilder::Finish() && {
  for (Node* node : graph_.NodesInOrder()) graph_.EraseIfUnused(*node);
  return std::move(graph_);
}

std::vector<Tensor> GraphBuilder::ApplyAll(const Operator& op,
                                           const std::vector<Tensor>& inputs) {
  Fail(CheckOperator(op, inputs.size()));
  std::vector<Tensor> outputs;
  if (status_.ok()) outputs = Fold(op, inputs);
  return outputs.empty() ? Emit(op, inputs) : outputs;
}

std::vector<Tensor> GraphBuilder::Fold(const Operator& op,
                                       const std::vector<Tensor>& inputs) {
  std::vector<const HostTensor*> hosts;
  bool has_formulas = false;
  for (const Tensor& input : inputs) {
    if (!input.host) return {};
    hosts.push_back(input.host.get());
    has_formulas = has_formulas || !input.host->formulas.empty();
  }
  if (!Folding::IsPossible(op, hosts)) return {};
  const absl::StatusOr<Folding> folding = Folding::Of(op, hosts);
  Fail(folding.status());
  if (!status_.ok() ||
      (has_formulas && folding->output_elements() > kMostFoldedFormulas)) {
    return {};
  }
  MemoryReservation all(meter_);
  if (folding->output_bytes() > left_.folded_bytes ||
      folding->operations() > left_.folded_operations ||
      !SpendOnFolding(folding->output_bytes(), all)) {
    return {};
  }
  left_.folded_operations -= folding->operations();
  std::vector<Tensor> outputs;
  for (HostTensor& result : folding->Compute()) {
    MemoryReservation memory =
        all.Split(result.desc.bytes() + int64_t{sizeof(MeteredTensor)});
    Simplify(result);
    for (const auto& [index, formula] : result.formulas) {
      SpendOnFolding(BytesOf(formula), memory);
    }
    outputs.push_back(Tensor::OnHost(std::move(result), std::move(memory)));
  }
  return outputs;
}

void GraphBuilder::Simplify(HostTensor& tensor) const {
  const Operands sizes("", {},
                       [this](int id) { return &*graph_.value(id).type; });
  std::erase_if(tensor.formulas, [&](const auto& element) {
    const auto number = sizes.Number(Scalar(element.second));
    if (!number.ok() || !*number) return false;
    tensor.Set(element.first, **number);
    return true;
  });
}

std::vector<Tensor> GraphBuilder::Emit(const Operator& op,
                                       const std::vector<Tensor>& inputs) {
  std::vector<Tensor> outputs(std::max(op->arity().outputs, 1));
  std::vector<Value*> values;
  for (const Tensor& input : inputs) {
    if (status_.ok()) values.push_back(OnDevice(input));
  }
  for (const Formula& formula : FormulasOf(op)) {
    if (formula.size() > kMaxFormulaTerms) {
      Fail(absl::ResourceExhaustedError(absl::StrCat(
          "a size takes more than ", kMaxFormulaTerms, " terms to compute")));
    }
    // The graph, its message and the graph that is read back each have them.
    Fail(graph_memory_.Add(8 * BytesOf(formula)));
  }
  if (!Spend(left_.nodes, std::ssize(outputs),
             "the graph would pass --max-graph-nodes"))
    return outputs;
  Node& node = graph_.Add(op, std::move(values));
  if (!node.output()->type) {
    Fail(CannotRunAsDeclared(graph_.Infer(node)));
    return outputs;
  }
  std::ranges::transform(node.outputs, outputs.begin(), TensorOf);
  unnamed_.insert(unnamed_.end(), node.outputs.begin(), node.outputs.end());
  return outputs;
}

Value* GraphBuilder::OnDevice(const Tensor& x) {
  if (!x.host) return x.value;
  if (const auto known = uploaded_.find(x.host); known != uploaded_.end()) {
    return known->second;
  }
  if (x.host->size() == 0) {
    return uploaded_[x.host] =
               Emit(op::Expand{ShapeOf(x)}, {Number(0, x.type)})[0].value;
  }
  if (x.host->formulas.empty()) {
    return uploaded_[x.host] = Apply(op::Constant{AsConstant(x)}, {}).value;
  }
  std::vector<Tensor> elements;
  for (int64_t i = 0; i < x.host->size() && status_.ok(); ++i) {
    const Scalar element = x.host->At(i);
    elements.push_back(
        element.known()
            ? Make({x.type, {1}}, [&](int64_t) { return x.host->At(i); })
            : Range(x.type, element, 0, 1));
  }
  return uploaded_[x.host] =
             Reshape(Concat(std::move(elements), 0), ShapeOf(x)).value;
}

Tensor GraphBuilder::Uploaded(const Tensor& x) {
  Value* value = status_.ok() ? OnDevice(x) : nullptr;
  return status_.ok() ? TensorOf(value) : Tensor();
}

Scalar GraphBuilder::ReadSize(const Tensor& x, int64_t low,
                              const Scalar& high) {
  if (x.host && x.host->size() == 1) return x.host->At(0);
  const Tensor size =
      Emit(op::ReadSize{graph_.value_count(), low, high}, {x})[0];
  return SizeOf(size, 0) + static_cast<double>(low);
}

Scalars GraphBuilder::ReadBack(const Tensor& x) {
  const Scalar count = Product(ShapeOf(x));
  if (!count.known() || count.number > 2 * kMaxRank) {
    Fail(absl::UnimplementedError(absl::StrCat(
        "a parameter that comes from data must have a fixed count of at most ",
        2 * kMaxRank, " values")));
  }
  if (!status_.ok()) return {};
  Scalars& list = read_back_[x.value];
  constexpr int64_t kFarthest = op::ReadSize::kFarthest;
  while (static_cast<double>(list.size()) < count.number) {
    const auto index = static_cast<double>(list.size());
    const Tensor element =
        Slice(Flat(Cast(x, DataType::kInt64)), 0, index, index + 1);
    list.push_back(ReadSize(Reshape(element, {}), -kFarthest,
                            static_cast<double>(kFarthest)));
  }
  return list;
}

ConstantTensor GraphBuilder::AsConstant(const Tensor& x) {
  if (!x.host || !x.host->formulas.empty()) {
    Fail(absl::UnimplementedError(
        "its weights and their parameters must be initializers or constants"));
    return {};
  }
  const Tensor narrow =
      x.type == DataType::kFloat64 ? Cast(x, DataType::kFloat32) : x;
  if (!narrow.host) Refuse("a float64 constant is too large to convert");
  if (!status_.ok() ||
      !Spend(left_.constant_bytes, narrow.host->desc.bytes(),
             "the model's constants would pass --max-model-bytes")) {
    return {};
  }
  return {narrow.host->desc, absl::MakeCordFromExternal(
                                 narrow.host->data, [keep = narrow.host] {})};
}

Tensor GraphBuilder::Make(const TensorDesc& desc,
                          const std::function<Scalar(int64_t index)>& element) {
  TensorDesc filled = desc;
  std::ranges::replace(filled.shape, 0, 1);
  Fail(ValidateTensor(filled, "a constant"));
  MemoryReservation memory(meter_);
  if (!status_.ok() || !SpendOnFolding(desc.bytes(), memory)) return {};
  HostTensor host = HostTensor::Zeros(desc);
  for (int64_t index = 0, end = host.size(); index < end; ++index) {
    Scalar value = element(index);
    if (!value.known() && !SpendOnFolding(BytesOf(value.formula), memory))
      return {};
    host.Set(index, std::move(value));
  }
  return Tensor::OnHost(std::move(host), std::move(memory));
}

Tensor GraphBuilder::Number(const Scalar& number, DataType type) {
  return Make({type}, [&](int64_t) { return number; });
}

Tensor GraphBuilder::Integers(const Scalars& numbers) {
  return Make({DataType::kInt64, {std::ssize(numbers)}},
              [&](int64_t index) { return numbers[index]; });
}

Scalar GraphBuilder::SizeOf(const Tensor& x, int axis) {
  if (axis < 0 || axis >= x.rank) {
    Refuse("a tensor of ", x.rank, " axes has no axis ", axis);
  }
  if (!status_.ok()) return 1;
  const Dim size = x.host ? x.host->shape()[axis] : x.value->type->shape[axis];
  if (size.fixed()) return Scalar::Integer(size.value());
  // To measure a value keeps it from being fused away, so an input is better.
  for (const Value* input : graph_.inputs()) {
    const SymbolicShape& shape = input->type->shape;
    if (const auto same = std::ranges::find(shape, size); same != shape.end()) {
      return Scalar(
          Formula{AxisOf{input->id, static_cast<int>(same - shape.begin())}});
    }
  }
  return Scalar(Formula{AxisOf{x.value->id, axis}});
}

Scalars GraphBuilder::ShapeOf(const Tensor& x) {
  Scalars shape;
  for (int axis = 0; axis < x.rank; ++axis) shape.push_back(SizeOf(x, axis));
  return shape;
}

Shape GraphBuilder::Known(const Scalars& scalars) {
  if (!std::ranges::all_of(scalars, &Scalar::known)) {
    Fail(absl::UnimplementedError(
        "a parameter depends on an input's shape, but must be a constant"));
  }
  Shape numbers;
  for (const Scalar& x : scalars) {
    numbers.push_back(static_cast<int64_t>(
        x.number < kPastAnySize ? std::max(x.number, -kPastAnySize)
                                : kPastAnySize));
  }
  return numbers;
}

int GraphBuilder::Axis(int64_t axis, int rank) {
  return Keep(ResolveAxis(axis, rank));
}

}  // namespace convd::importer
