#include "server/repository/configure.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/invalid.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "graph/shapes.h"
#include "server/inference/datatypes.h"
#include "server/models/sample_inputs.h"

namespace convd {
namespace {

using Tensors = std::vector<TensorInterface>;

absl::StatusOr<TensorInterface*> Find(Tensors& tensors, std::string_view kind,
                                      const std::string& name) {
  const auto found = std::ranges::find(tensors, name, &TensorInterface::name);
  if (found != tensors.end()) return &*found;
  const auto append = [](std::string* out, const TensorInterface& tensor) {
    *out += tensor.name;
  };
  return Invalid("the model has no ", kind, " ", Quote(name), ", only ",
                 Quote(absl::StrJoin(tensors, ", ", append)));
}

absl::StatusOr<Shape> ShapeOf(
    const google::protobuf::RepeatedField<int64_t>& dims, bool has_batch_axis) {
  Shape shape(dims.begin(), dims.end());
  if (has_batch_axis) shape.insert(shape.begin(), -1);
  TensorDesc smallest{.shape = shape};
  std::ranges::replace(smallest.shape, -1, 1);
  RETURN_IF_ERROR(ValidateTensor(smallest, "dims"));
  return shape;
}

// The sizes that either fixes. Nothing if they contradict each other.
std::optional<Shape> Merged(Shape a, const Shape& b) {
  if (a.size() != b.size()) return std::nullopt;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] != -1 && b[axis] != -1 && a[axis] != b[axis])
      return std::nullopt;
    a[axis] = std::max(a[axis], b[axis]);
  }
  return a;
}

bool HoldAlike(const Shape& a, const Shape& b) {
  const auto elements = [](const Shape& shape) {
    return TensorDesc{.shape = shape}.elements();
  };
  return std::ranges::count(a, -1) == std::ranges::count(b, -1) &&
         elements(a) == elements(b);
}

// `entry` is a ModelInput or a ModelOutput.
absl::Status Apply(const auto& entry, bool has_batch_axis,
                   TensorInterface& tensor) {
  const auto mismatch = [&](const auto&... given) {
    return Invalid(Quote(tensor.name), " has ", given...,
                   ", but the model has TYPE_", DatatypeOf(tensor.desc.type),
                   " ", ToString(tensor.desc.shape));
  };
  const std::string type = inference::DataType_Name(entry.data_type());
  if (entry.data_type() != inference::TYPE_INVALID &&
      type != "TYPE_" + DatatypeOf(tensor.desc.type)) {
    return mismatch("data_type ", type);
  }
  if (entry.dims().empty() && !entry.has_reshape()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Shape seen, ShapeOf(entry.dims(), has_batch_axis));
  ASSIGN_OR_RETURN(const Shape computed,
                   entry.has_reshape()
                       ? ShapeOf(entry.reshape().shape(), has_batch_axis)
                       : seen);
  const std::optional<Shape> merged = Merged(computed, tensor.desc.shape);
  if (!merged)
    return mismatch("the shape ", ToString(computed),
                    has_batch_axis ? " with its batch axis" : "");
  if (!HoldAlike(seen, computed)) {
    return Invalid(Quote(tensor.name), " has the dims ", ToString(seen),
                   ", which cannot be reshaped to ", ToString(computed));
  }
  if (entry.has_reshape()) tensor.reshape = computed;
  tensor.desc.shape = entry.has_reshape() ? seen : *merged;
  return absl::OkStatus();
}

absl::Status ApplyToInput(const inference::ModelInput& entry,
                          bool has_batch_axis, TensorInterface& input) {
  if (entry.format() != inference::ModelInput::FORMAT_NONE) {
    input.format = entry.format() == inference::ModelInput::FORMAT_NCHW
                       ? Layout::kNchw
                       : Layout::kNhwc;
  }
  if (entry.data_type() == inference::TYPE_STRING && input.picture) {
    input.is_listed_as_bytes = true;
    input.desc.shape = has_batch_axis ? Shape{-1, 1} : Shape{1};
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(Apply(entry, has_batch_axis, input));
  input.picture = PictureInputFor(
      {input.desc.type, input.reshape.value_or(input.desc.shape)});
  return absl::OkStatus();
}

// As in Triton, a file that has dims and no max_batch_size means 0.
std::optional<int64_t> MaxBatchSizeOf(const inference::ModelConfig& config) {
  if (config.has_max_batch_size()) return config.max_batch_size();
  const auto has_dims = [](const auto& entry) { return !entry.dims().empty(); };
  const bool any = std::ranges::any_of(config.input(), has_dims) ||
                   std::ranges::any_of(config.output(), has_dims);
  return any ? std::optional<int64_t>(0) : std::nullopt;
}

absl::Status ApplyBatchSize(const inference::ModelConfig& config,
                            ModelInterface& interface) {
  interface.max_batch_size = MaxBatchSizeOf(config);
  if (!interface.max_batch_size) return absl::OkStatus();
  interface.has_batch_axis = *interface.max_batch_size > 0;
  for (const TensorInterface& input : interface.inputs) {
    const Shape& shape = input.desc.shape;
    if (interface.has_batch_axis && (shape.empty() || shape[0] > 1)) {
      return Invalid("max_batch_size is ", *interface.max_batch_size,
                     ", but the input ", Quote(input.name), " is ",
                     ToString(shape), ", with no batch axis");
    }
  }
  return absl::OkStatus();
}

absl::Status ApplyTensors(const inference::ModelConfig& config,
                          ModelInterface& interface) {
  std::set<const TensorInterface*> seen;
  const auto find =
      [&](Tensors& tensors, std::string_view kind,
          const std::string& name) -> absl::StatusOr<TensorInterface*> {
    ASSIGN_OR_RETURN(TensorInterface * tensor, Find(tensors, kind, name));
    if (!seen.insert(tensor).second)
      return Invalid("the ", kind, " ", Quote(name), " is listed twice");
    return tensor;
  };
  for (const inference::ModelInput& entry : config.input()) {
    ASSIGN_OR_RETURN(TensorInterface * input,
                     find(interface.inputs, "input", entry.name()));
    RETURN_IF_ERROR(ApplyToInput(entry, interface.has_batch_axis, *input));
  }
  Tensors listed;
  for (const inference::ModelOutput& entry : config.output()) {
    ASSIGN_OR_RETURN(TensorInterface * output,
                     find(interface.outputs, "output", entry.name()));
    RETURN_IF_ERROR(Apply(entry, interface.has_batch_axis, *output));
    listed.emplace_back(*output).label_file = entry.label_filename();
  }
  if (!listed.empty()) interface.outputs = std::move(listed);
  return absl::OkStatus();
}

absl::Status ApplyPictureSteps(const ModelParameters& steps, Tensors& inputs) {
  if (!steps.resize && !steps.crop && !steps.bicubic) return absl::OkStatus();
  ASSIGN_OR_RETURN(
      TensorInterface * input,
      Find(inputs, "input",
           steps.image_input.empty() ? inputs[0].name : steps.image_input));
  if (!input->picture) {
    return Invalid("the input ", Quote(input->name),
                   " takes no pictures: it needs 1 or 3 channels, and "
                   "image_mean or image_scale unless it is uint8");
  }
  PictureInput& picture = *input->picture;
  if (picture.crop && steps.crop && *picture.crop != *steps.crop) {
    return Invalid(
        "image_crop must be the size of the model's input, which is ",
        picture.crop->height, "x", picture.crop->width);
  }
  if (steps.crop) picture.crop = steps.crop;
  picture.resize = steps.resize ? steps.resize : picture.crop;
  picture.stretch = steps.stretch;
  picture.bicubic = steps.bicubic.value_or(false);
  if (picture.crop && (picture.resize->height < picture.crop->height ||
                       picture.resize->width < picture.crop->width)) {
    return Invalid(
        "image_resize must be at least the size of the crop, which is ",
        picture.crop->height, "x", picture.crop->width);
  }
  return absl::OkStatus();
}

absl::Status CheckRequest(const Graph& graph,
                          const std::vector<TensorDesc>& inputs) {
  for (const TensorDesc& input : inputs)
    RETURN_IF_ERROR(ValidateTensor(input, "input"));
  if (inputs.size() != graph.inputs().size())
    return Invalid("the model has ", graph.inputs().size(), " inputs");
  return GraphTypes::OfRequest(graph, inputs).status();
}

}  // namespace

absl::StatusOr<ModelInterface> Configure(const StoredModel& model,
                                         const Config& config) {
  ModelInterface interface = InterfaceOf(model);
  interface.parameters = ParametersOf(config.message);
  RETURN_IF_ERROR(ApplyBatchSize(config.message, interface));
  RETURN_IF_ERROR(ApplyTensors(config.message, interface));
  RETURN_IF_ERROR(ApplyPictureSteps(config.parameters, interface.inputs));
  const Graph& graph = model.model->graph;
  for (const std::string& shapes : config.parameters.tuned_shapes) {
    const auto inputs = InputsFor(graph, shapes, "");
    const absl::Status status =
        inputs.ok() ? CheckRequest(graph, *inputs) : inputs.status();
    if (!status.ok())
      return Invalid("the parameter \"tune\" has ", Quote(shapes), ": ",
                     status.message());
    interface.tuned_inputs.push_back(*inputs);
  }
  return interface;
}

}  // namespace convd
