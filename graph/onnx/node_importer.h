// Converts the nodes of a graph in order, and those of the functions and the
// branches that they call.
#ifndef CONVD_GRAPH_ONNX_NODE_IMPORTER_H_
#define CONVD_GRAPH_ONNX_NODE_IMPORTER_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "graph/onnx/lookahead.h"
#include "graph/onnx/refusals.h"
#include "graph/onnx/tensor_reader.h"

namespace convd::importer {

class NodeImporter {
 public:
  struct Options {
    int64_t opset = 0;
    bool fast_math = false;
    bool compute_float16 = false;
    int64_t most_nodes = 0;  // To convert, with each call of a function anew.
  };

  NodeImporter(const onnx::ModelProto& model, const Options& options,
               GraphBuilder& g, TensorReader& reader);

  // These are for the main graph, which must be sorted.
  absl::Status Define(const std::string& name, absl::StatusOr<Tensor> value) {
    return Define(main_, name, std::move(value));
  }
  absl::StatusOr<Tensor> Find(const std::string& name) const {
    return Find(main_, name);
  }
  absl::Status ReadInitializers();
  // It goes on past a node that is refused, and gives every reason.
  absl::Status ConvertAll();

 private:
  using Attributes = std::map<std::string, const onnx::AttributeProto*>;

  // The names of the main graph, of a branch, or of one call of a function.
  struct Scope {
    int64_t opset = 0;
    int depth = 0;
    const Scope* outer = nullptr;  // A branch sees the names around it.
    // Those of the call. A branch has those of the function that it is in.
    const Attributes* arguments = nullptr;
    const std::map<std::string, OnnxAttribute, std::less<>>* argument_values =
        nullptr;
    // An output that cannot be given is an error only where it is used.
    std::map<std::string, absl::StatusOr<Tensor>> values;
  };

  absl::Status Define(Scope& scope, const std::string& name,
                      absl::StatusOr<Tensor> value);
  static absl::StatusOr<Tensor> Find(const Scope& scope,
                                     const std::string& name);
  absl::Status CountNode();
  absl::Status Convert(const onnx::NodeProto& proto, Scope& scope);
  absl::StatusOr<Attributes> ReadAttributes(const onnx::NodeProto& proto,
                                            const Scope& scope, OnnxNode& node);
  absl::Status ConvertNested(
      const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes,
      Scope& scope);
  // Sets the node's outputs.
  absl::Status Call(const onnx::FunctionProto& function, Attributes arguments,
                    int depth, OnnxNode& node);
  absl::Status Expand(const onnx::NodeProto& proto,
                      const Attributes& attributes, int depth, OnnxNode& node);
  absl::StatusOr<std::vector<Tensor>> Branch(const onnx::GraphProto& graph,
                                             const std::vector<Tensor>& inputs,
                                             const Scope& outer);
  // Calls the converter, unless there is a way that stays in 8-bit integers.
  Tensor ConvertOperator(const Converter& converter,
                         const onnx::NodeProto& proto, const Scope& scope,
                         OnnxNode& node);
  // Defines the outputs of a node that was refused, so that the nodes after it
  // can be judged too if the file gives their types.
  void StandIn(const onnx::NodeProto& proto);

  const onnx::GraphProto& graph_;
  const Options options_;
  GraphBuilder& g_;
  TensorReader& reader_;
  std::map<std::string, const onnx::FunctionProto*> functions_;
  std::map<std::string_view, const onnx::ValueInfoProto*> declared_;
  const Lookahead lookahead_;
  std::set<const onnx::NodeProto*>
      absorbed_;  // An earlier layer does their work.
  std::map<std::string_view, int> reads_left_;
  int64_t nodes_left_;
  Scope main_;
};

}  // namespace convd::importer

#endif  // CONVD_GRAPH_ONNX_NODE_IMPORTER_H_
