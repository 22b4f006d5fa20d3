// Finds what a node's output goes to, before that node is converted: a
// QuantizeLinear (see qdq.h), or a Slice that drops most of it.
#ifndef CONVD_GRAPH_ONNX_LOOKAHEAD_H_
#define CONVD_GRAPH_ONNX_LOOKAHEAD_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/onnx/qdq.h"
#include "onnx/onnx_pb.h"

namespace convd::importer {

class Lookahead {
 public:
  // Gives a tensor that is defined already, or else one that does not exist.
  using Lookup = std::function<Tensor(const std::string& name)>;

  struct Found {
    Quantizer quantizer;
    // Those on the way there that the quantizer's `gains` and `shifts` stand
    // for.
    std::vector<const onnx::NodeProto*> absorbed;
  };

  Lookahead(const onnx::GraphProto& graph, Lookup lookup);

  // Nothing else may read the values on the way, which may have a Relu or a
  // Clip. After a convolution it may have scales and batch norm too.
  std::optional<Found> QuantizerAfter(const onnx::NodeProto& node) const;

  // How many of its first rows are read, if the node's matrix goes only to
  // `matrix[:, column][:count]`. That is how detectors limit their boxes.
  std::optional<int64_t> RowsReadOf(const onnx::NodeProto& node) const;

 private:
  // That input of the node, if it is a constant with one element.
  std::optional<double> NumberOf(const onnx::NodeProto& node, int input) const;
  const onnx::NodeProto* OnlyReaderOf(const onnx::NodeProto& node) const;
  // Adds `step` to the gains and the shifts, if it only scales and shifts each
  // channel of a tensor of `rank` axes. Returns whether it does.
  bool Absorb(const onnx::NodeProto& step, int rank,
              Quantizer& quantizer) const;

  const Lookup lookup_;
  // For each value that is read once, as a node's first input.
  std::map<std::string_view, const onnx::NodeProto*> only_readers_;
};

}  // namespace convd::importer

#endif  // CONVD_GRAPH_ONNX_LOOKAHEAD_H_
