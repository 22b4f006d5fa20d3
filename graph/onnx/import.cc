#include "graph/onnx/import.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "absl/strings/numbers.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "graph/onnx/onnx_node.h"
#include "graph/onnx/parsed_file.h"
#include "graph/onnx/structure.h"
#include "graph/ops/normalize_image.h"
#include "graph/proto/tensors.h"
#include "onnx/onnx_pb.h"
#include "utf8_validity.h"

namespace convd {
namespace importer {
namespace {

constexpr size_t kLongestName = 1024;
// Most of a file's nodes may be arithmetic on shapes, which leaves none.
constexpr int64_t kFileNodesForEach = 16;

absl::Status About(std::string_view subject, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(subject, ": ", status.message())};
}

bool HasExternalAttribute(const onnx::NodeProto& node) {
  return std::ranges::any_of(node.attribute(), [](const auto& attribute) {
    return attribute.t().data_location() == onnx::TensorProto::EXTERNAL;
  });
}

// With -1 for a size that is symbolic or not given.
Shape DeclaredShape(const onnx::ValueInfoProto& info) {
  Shape shape;
  for (const auto& dim : info.type().tensor_type().shape().dim()) {
    shape.push_back(dim.dim_value() > 0 ? dim.dim_value() : -1);
  }
  return shape;
}

class Importer {
 public:
  struct Source {
    ParsedFile& file;
    const ExternalFiles& external_files;
    int64_t opset = 0;
  };

  Importer(const Source& source, const v1::Onnx& options,
           const OnnxLimits& limits, std::shared_ptr<MemoryMeter> meter)
      : file_(source.file),
        files_(source.external_files),
        options_(options),
        opset_(source.opset),
        tensor_bytes_left_(limits.bytes),
        meter_(std::move(meter)),
        g_({.nodes = limits.nodes, .constant_bytes = limits.bytes}, meter_),
        opened_memory_(meter_) {}

  absl::StatusOr<Graph> Run() && {
    const onnx::GraphProto& graph = file_.model().graph();
    RETURN_IF_ERROR(AddInputs(graph));
    for (const onnx::TensorProto& tensor : graph.initializer()) {
      absl::StatusOr<Tensor> host = Read(tensor);
      RETURN_IF_ERROR(
          About("initializer " + Quote(tensor.name()), host.status()));
      RETURN_IF_ERROR(Define(tensor.name(), *std::move(host)));
    }
    if (std::ranges::none_of(graph.node(), HasExternalAttribute)) {
      opened_.clear();
      opened_memory_ = MemoryReservation(meter_);
    }
    std::map<std::string_view, int> reads_left = CountReads(graph);
    for (const onnx::NodeProto& node : graph.node()) {
      if (node.output().empty()) continue;
      RETURN_IF_ERROR(
          About(absl::StrCat(
                    node.op_type(), " ",
                    Quote(node.name().empty() ? node.output(0) : node.name())),
                Convert(node)));
      // Frees weights of which the graph holds a transposed or converted copy.
      for (const std::string& name : node.input()) {
        if (name.empty() || --reads_left[name] > 0) continue;
        values_.at(name) = absl::InternalError("a freed value was read");
      }
    }
    for (const onnx::ValueInfoProto& output : graph.output()) {
      ASSIGN_OR_RETURN(const Tensor value, Find(output.name()));
      g_.AddOutput(value, output.name(), DeclaredShape(output));
    }
    RETURN_IF_ERROR(g_.status());
    Graph result = std::move(g_).Finish();
    result.compute_float16 = options_.compute_float16();
    return result;
  }

 private:
  absl::Status Define(const std::string& name, absl::StatusOr<Tensor> value) {
    if (name.size() > kLongestName || !utf8_range::IsStructurallyValid(name)) {
      return Invalid("a name must be UTF-8 of at most ", kLongestName,
                     " bytes");
    }
    if (value.ok()) g_.Name(*value, name);
    if (values_.emplace(name, std::move(value)).second) return absl::OkStatus();
    return Invalid(Quote(name), " is defined twice");
  }

  absl::StatusOr<Tensor> Find(const std::string& name) const {
    const auto found = values_.find(name);
    if (found != values_.end()) return found->second;
    return Invalid(Quote(name),
                   " is no input, initializer or output of an earlier node");
  }

  // The float tensor that the model wants, from uint8 images.
  Tensor Preprocess(const Tensor& x, const v1::ImageInput& image,
                    DataType type) {
    op::NormalizeImage normalize{
        .input_layout = g_.Keep(FromProto(image.layout(), "images.layout")),
        .mean = {image.mean().begin(), image.mean().end()},
        .std = {image.std().begin(), image.std().end()}};
    if (image.has_scale()) normalize.scale = image.scale();
    return g_.Cast(g_.Apply(normalize, {x}), type);
  }

  static absl::Status DescribeImages(const v1::ImageInput& image,
                                     TensorDesc& desc) {
    if (!IsFloat(desc.type) || desc.shape.size() < 3) {
      return Invalid("it is ", Name(desc.type), " ", ToString(desc.shape),
                     ", but images stand in for floats in NCHW");
    }
    for (const int count : {image.mean_size(), image.std_size()}) {
      if (count > 1 && desc.shape[1] != -1 && count != desc.shape[1]) {
        return Invalid("it has ", desc.shape[1],
                       " channels, but mean or std has ", count, " values");
      }
    }
    desc.type = DataType::kUint8;
    if (image.layout() == v1::LAYOUT_NHWC) {
      std::rotate(desc.shape.begin() + 1, desc.shape.begin() + 2,
                  desc.shape.end());
    }
    return absl::OkStatus();
  }

  absl::Status AddInputs(const onnx::GraphProto& graph) {
    const auto inputs = InputsOf(graph);
    if (inputs.empty()) return Invalid("the model has no input");
    if (inputs.size() > kMaxInputs) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the model has more than ", kMaxInputs, " inputs"));
    }
    std::map<std::string, const v1::ImageInput*> images;
    for (const v1::ImageInput& image : options_.images()) {
      images[image.name().empty() ? inputs[0]->name() : image.name()] = &image;
    }
    std::vector<std::pair<Tensor, DataType>> given;
    for (const onnx::ValueInfoProto* input : inputs) {
      const std::string subject = "input " + Quote(input->name());
      const auto& tensor = input->type().tensor_type();
      if (!tensor.has_shape() || tensor.shape().dim_size() > kMaxRank) {
        return Invalid(subject, " must be a tensor with a shape of at most ",
                       kMaxRank, " axes, whose sizes may be symbolic");
      }
      const absl::StatusOr<DataType> type = TypeOfOnnx(tensor.elem_type());
      RETURN_IF_ERROR(About(subject, type.status()));
      if (*type == DataType::kFloat64) {
        return absl::UnimplementedError(subject +
                                        " is float64, which no device takes");
      }
      TensorDesc desc{*type, DeclaredShape(*input)};
      if (images.contains(input->name())) {
        RETURN_IF_ERROR(
            About(subject, DescribeImages(*images[input->name()], desc)));
      }
      TensorDesc least = desc;
      std::ranges::replace(least.shape, -1, 1);
      RETURN_IF_ERROR(ValidateTensor(least, subject));
      given.emplace_back(g_.AddInput(input->name(), desc), *type);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      auto [x, type] = given[i];
      if (const auto image = images.extract(inputs[i]->name())) {
        x = Preprocess(x, *image.mapped(), type);
        g_.Name(x, image.key() + "#normalized");
      }
      RETURN_IF_ERROR(Define(inputs[i]->name(), x));
    }
    if (images.empty()) return g_.status();
    return Invalid("images names ", Quote(images.begin()->first),
                   ", which is no input of the model");
  }

  absl::StatusOr<absl::Cord> ReadExternal(const onnx::TensorProto& tensor,
                                          int64_t bytes) {
    std::string location;
    uint64_t offset = 0;
    for (const auto& entry : tensor.external_data()) {
      if (entry.key() == "location") location = entry.value();
      if (entry.key() == "offset" &&
          !absl::SimpleAtoi(entry.value(), &offset)) {
        return Invalid("its offset is ", Quote(entry.value()));
      }
    }
    if (!opened_.contains(location)) {
      ASSIGN_OR_RETURN(opened_[location], files_(location));
      RETURN_IF_ERROR(
          opened_memory_.Add(static_cast<int64_t>(opened_[location].size())));
    }
    return opened_[location].Subcord(offset, bytes);
  }

  absl::StatusOr<Tensor> Read(const onnx::TensorProto& tensor) {
    MemoryReservation memory(meter_);
    HostTensor host{{.shape = {tensor.dims().begin(), tensor.dims().end()}}};
    ASSIGN_OR_RETURN(host.desc.type, TypeOfOnnx(tensor.data_type()));
    TensorDesc filled = host.desc;
    std::ranges::replace(filled.shape, 0, 1);
    RETURN_IF_ERROR(ValidateTensor(filled, "tensor"));
    tensor_bytes_left_ -= host.desc.bytes();
    if (tensor_bytes_left_ < 0) {
      return absl::ResourceExhaustedError("the tensors pass --max-model-bytes");
    }
    RETURN_IF_ERROR(memory.Add(host.desc.bytes()));
    const bool external = tensor.data_location() == onnx::TensorProto::EXTERNAL;
    ASSIGN_OR_RETURN(const absl::Cord bytes,
                     external ? ReadExternal(tensor, host.desc.bytes())
                              : file_.TakeData(tensor));
    // It counts all of the data, but copies no more than was reserved.
    int64_t found = 0;
    host.data.reserve(host.desc.bytes());
    const auto append = [&](std::string_view piece) {
      found += std::ssize(piece);
      if (found <= host.desc.bytes()) host.data.append(piece);
    };
    // Narrow types lie in the low bytes of wider fields.
    const auto append_numbers = [&](const auto& values) {
      for (const auto& value : values) {
        append({reinterpret_cast<const char*>(&value),
                std::min<size_t>(sizeof value, SizeOf(host.desc.type))});
      }
    };
    for (const std::string_view piece : bytes.Chunks()) append(piece);
    if (!external) {
      append_numbers(tensor.float_data());
      append_numbers(tensor.int32_data());
      append_numbers(tensor.int64_data());
      append_numbers(tensor.double_data());
      append_numbers(tensor.uint64_data());
    }
    if (found != host.desc.bytes()) {
      return Invalid("it has ", found, " bytes, but ", Name(host.desc.type),
                     " ", ToString(host.desc.shape), " needs ",
                     host.desc.bytes());
    }
    g_.AllowFoldingOf(host.desc);
    return Tensor::OnHost(std::move(host), std::move(memory));
  }

  absl::StatusOr<OnnxAttribute> Read(const onnx::AttributeProto& proto) {
    onnx::TensorProto numbers;
    const bool real = proto.has_f() || !proto.floats().empty() ||
                      proto.type() == onnx::AttributeProto::FLOAT;
    numbers.set_data_type(real ? onnx::TensorProto::FLOAT
                               : onnx::TensorProto::INT64);
    if (proto.has_i() || proto.type() == onnx::AttributeProto::INT) {
      numbers.add_int64_data(proto.i());
    } else if (real && proto.floats().empty()) {
      numbers.add_float_data(proto.f());
    } else if (!proto.s().empty() || proto.has_sparse_tensor() ||
               !proto.strings().empty()) {
      return OnnxAttribute{.text = proto.s()};
    } else {
      *numbers.mutable_int64_data() = proto.ints();
      *numbers.mutable_float_data() = proto.floats();
      numbers.add_dims(proto.ints_size() + proto.floats_size());
    }
    ASSIGN_OR_RETURN(Tensor host, Read(proto.has_t() ? proto.t() : numbers));
    return OnnxAttribute{std::move(host)};
  }

  absl::Status Convert(const onnx::NodeProto& proto) {
    OnnxNode node{g_, proto.op_type(), opset_, options_.fast_math(),
                  options_.compute_float16()};
    for (const std::string& name : proto.input()) {
      auto& input = node.inputs.emplace_back();
      if (name.empty()) continue;
      ASSIGN_OR_RETURN(input, Find(name));
    }
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      if (node.Has(attribute.name())) {
        return Invalid("it has the attribute ", Quote(attribute.name()),
                       " twice");
      }
      ASSIGN_OR_RETURN(node.attributes[attribute.name()], Read(attribute));
    }
    node.outputs.resize(proto.output_size());
    const Tensor first = FindConverter(proto)->convert(node);
    node.RefuseUnreadAttributes();
    RETURN_IF_ERROR(g_.status());
    node.outputs.resize(proto.output_size());
    if (first.host || first.value != nullptr) node.outputs[0] = first;
    for (int index = 0; index < proto.output_size(); ++index) {
      if (proto.output(index).empty()) continue;
      absl::StatusOr<Tensor> value = absl::UnimplementedError(absl::StrCat(
          "output ", index, " of ", proto.op_type(), " is not supported"));
      if (node.outputs[index]) value = *node.outputs[index];
      if (!node.outputs_are_independent) RETURN_IF_ERROR(value.status());
      RETURN_IF_ERROR(Define(proto.output(index), std::move(value)));
    }
    return absl::OkStatus();
  }

  ParsedFile& file_;
  const ExternalFiles& files_;
  const v1::Onnx& options_;
  const int64_t opset_;
  int64_t tensor_bytes_left_;
  const std::shared_ptr<MemoryMeter> meter_;
  GraphBuilder g_;
  std::map<std::string, absl::Cord> opened_;
  MemoryReservation opened_memory_;
  // An output that cannot be given is an error only where it is used.
  std::map<std::string, absl::StatusOr<Tensor>> values_;
};

}  // namespace
}  // namespace importer

absl::StatusOr<Graph> ImportOnnx(absl::Cord model, const ExternalFiles& files,
                                 const v1::Onnx& options,
                                 const OnnxLimits& limits,
                                 const std::shared_ptr<MemoryMeter>& meter) {
  importer::ParsedFile file(meter);
  RETURN_IF_ERROR(file.Parse(std::move(model)));
  onnx::ModelProto& proto = file.model();
  const onnx::GraphProto& graph = proto.graph();
  if (graph.node_size() / importer::kFileNodesForEach > limits.nodes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the model has ", graph.node_size(),
                     " nodes, but --max-graph-nodes is ", limits.nodes));
  }
  ASSIGN_OR_RETURN(const int64_t opset, importer::OpsetOf(proto));
  importer::SortNodes(*proto.mutable_graph());
  importer::DropUnusedNodes(*proto.mutable_graph());
  RETURN_IF_ERROR(importer::CheckOperators(graph));
  return importer::Importer({file, files, opset}, options, limits, meter).Run();
}

}  // namespace convd
