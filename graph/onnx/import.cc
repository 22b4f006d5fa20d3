#include "graph/onnx/import.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "common/quote.h"
#include "common/status_macros.h"
#include "graph/onnx/node_importer.h"
#include "graph/onnx/onnx_node.h"
#include "graph/onnx/parsed_file.h"
#include "graph/onnx/structure.h"
#include "graph/ops/normalize_image.h"
#include "graph/proto/tensors.h"
#include "onnx/onnx_pb.h"

namespace convd {
namespace importer {
namespace {

// Most of a file's nodes may be arithmetic on shapes, which leaves none.
constexpr int64_t kFileNodesForEach = 16;

// Whether a tensor in an external file may be read after the initializers.
bool HasLaterTensors(const onnx::ModelProto& model) {
  const auto may_be_external = [](const onnx::AttributeProto& attribute) {
    return attribute.has_g() ||
           attribute.t().data_location() == onnx::TensorProto::EXTERNAL;
  };
  return !model.functions().empty() ||
         std::ranges::any_of(model.graph().node(), [&](const auto& node) {
           return std::ranges::any_of(node.attribute(), may_be_external);
         });
}

// That of the model's input, whose channels may be last, as Keras has them.
Layout LayoutOf(const Shape& input, const v1::ImageInput& image) {
  const int count = std::max(image.mean_size(), image.std_size());
  const bool is_last = count > 1 ? input.back() == count && input[1] != count
                                 : image.layout() == v1::LAYOUT_NHWC &&
                                       input.back() == 3 &&
                                       (input[1] == -1 || input[1] > 4);
  return is_last ? Layout::kNhwc : Layout::kNchw;
}

class Importer {
 public:
  struct Source {
    ParsedFile& file;
    const ExternalFiles& external_files;
    int64_t opset = 0;
  };

  Importer(const Source& source, const v1::Onnx& options,
           const OnnxLimits& limits, const std::shared_ptr<MemoryMeter>& meter)
      : model_(source.file.model()),
        options_(options),
        g_({.nodes = limits.nodes, .constant_bytes = limits.bytes}, meter),
        reader_(source.file, source.external_files, g_, limits.bytes, meter),
        nodes_(model_,
               {source.opset, options.fast_math(), options.compute_float16(),
                kFileNodesForEach *
                    (std::min<int64_t>(limits.nodes, INT32_MAX) + 1)},
               g_, reader_) {}

  absl::StatusOr<Graph> Run() && {
    const onnx::GraphProto& graph = model_.graph();
    RETURN_IF_ERROR(AddInputs(graph));
    RETURN_IF_ERROR(nodes_.ReadInitializers());
    if (!HasLaterTensors(model_)) reader_.CloseFiles();
    RETURN_IF_ERROR(nodes_.ConvertAll());
    for (const onnx::ValueInfoProto& output : graph.output()) {
      ASSIGN_OR_RETURN(const Tensor value, nodes_.Find(output.name()));
      g_.AddOutput(value, output.name(), DeclaredShape(output));
    }
    RETURN_IF_ERROR(g_.status());
    Graph result = std::move(g_).Finish();
    result.compute_float16 = options_.compute_float16();
    return result;
  }

 private:
  // The float tensor that the model wants, from uint8 images.
  Tensor Preprocess(const Tensor& x, const v1::ImageInput& image,
                    const TensorDesc& wanted) {
    op::NormalizeImage normalize{
        .input_layout = g_.Keep(FromProto(image.layout(), "images.layout")),
        .layout = LayoutOf(wanted.shape, image),
        .mean = {image.mean().begin(), image.mean().end()},
        .std = {image.std().begin(), image.std().end()}};
    if (image.has_scale()) normalize.scale = image.scale();
    return g_.Cast(g_.Apply(normalize, {x}), wanted.type);
  }

  static absl::Status DescribeImages(const v1::ImageInput& image,
                                     TensorDesc& desc) {
    if (!IsFloat(desc.type) || desc.shape.size() < 3) {
      return Invalid("it is ", Name(desc.type), " ", ToString(desc.shape),
                     ", but images stand in for floats in NCHW or NHWC");
    }
    Shape& shape = desc.shape;
    if (LayoutOf(shape, image) == Layout::kNhwc)
      std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
    for (const int count : {image.mean_size(), image.std_size()}) {
      if (count > 1 && shape[1] != -1 && count != shape[1]) {
        return Invalid("it has ", shape[1], " channels, but mean or std has ",
                       count, " values");
      }
    }
    desc.type = DataType::kUint8;
    if (image.layout() == v1::LAYOUT_NHWC)
      std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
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
    std::vector<std::pair<Tensor, TensorDesc>> given;
    for (const onnx::ValueInfoProto* input : inputs) {
      const std::string subject = "input " + Quote(input->name());
      const absl::StatusOr<TensorDesc> wanted = DeclaredDesc(*input);
      RETURN_IF_ERROR(About(subject, wanted.status()));
      TensorDesc desc = *wanted;
      if (images.contains(input->name())) {
        RETURN_IF_ERROR(
            About(subject, DescribeImages(*images[input->name()], desc)));
      }
      given.emplace_back(g_.AddInput(input->name(), desc), *wanted);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      auto [x, wanted] = given[i];
      if (const auto image = images.extract(inputs[i]->name())) {
        x = Preprocess(x, *image.mapped(), wanted);
        g_.Name(x, image.key() + "#normalized");
      }
      RETURN_IF_ERROR(nodes_.Define(inputs[i]->name(), x));
    }
    if (images.empty()) return g_.status();
    return Invalid("images names ", Quote(images.begin()->first),
                   ", which is no input of the model");
  }

  const onnx::ModelProto& model_;
  const v1::Onnx& options_;
  GraphBuilder g_;
  TensorReader reader_;
  NodeImporter nodes_;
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
  importer::MergeNonZeros(*proto.mutable_graph());
  importer::DropUnusedNodes(*proto.mutable_graph());
  return importer::Importer({file, files, opset}, options, limits, meter).Run();
}

}  // namespace convd
