// Keeps a quantized network in 8 bits. Its file spells each step as
// DequantizeLinear, a float operator and QuantizeLinear. So a dequantized
// tensor remembers its integers, and an operator that can work on those does.
// The floats that nothing then reads are dropped from the graph.
#ifndef CONVD_GRAPH_ONNX_QDQ_H_
#define CONVD_GRAPH_ONNX_QDQ_H_

#include <optional>

#include "graph/onnx/onnx_node.h"
#include "graph/ops/layer.h"

namespace convd::importer {

// One constant scale and zero point, for a whole tensor of 8-bit integers.
struct Quantizer {
  static std::optional<Quantizer> Of(const Tensor& scale, const Tensor& zero);

  bool IsSame(const Quantizer& other) const {
    return type == other.type && scale == other.scale && zero == other.zero;
  }

  DataType type = DataType::kUint8;
  float scale = 1;
  int32_t zero = 0;
  // What comes before it: a gain and a shift for each channel, unless those are
  // empty, and then perhaps a Relu.
  std::vector<double> gains;
  std::vector<double> shifts;
  bool rectifies = false;
};

// The origin of a tensor: (stored - zero) * scale. Those two have one element,
// or one for each cell of `axis`.
struct Dequantized {
  Tensor stored;
  Tensor scale;
  Tensor zero;
  int axis = 0;
  bool rectified = false;  // No element is below `zero`.
};

// In float32. The result has `x` as its origin.
Tensor Dequantize(GraphBuilder& g, const Dequantized& x);
// To the type of `zero`.
Tensor Quantize(GraphBuilder& g, const Tensor& x, const Tensor& scale,
                const Tensor& zero, int64_t axis = 0);

// The integers of a + b, or nothing unless both have an origin that allows it.
std::optional<Tensor> QuantizedSum(GraphBuilder& g, const Tensor& a,
                                   const Tensor& b, const Quantizer& output);

// The integers of x wᵀ + bias likewise, or of x w if `transposed` is false.
std::optional<Tensor> QuantizedDense(const OnnxNode& n, const Tensor& x,
                                     const Tensor& w, bool transposed,
                                     const std::optional<Tensor>& bias,
                                     const Quantizer& output);

// The node's output after `next`, dequantized, if it can be computed in
// integers.
std::optional<Tensor> ConvertToIntegers(const OnnxNode& n,
                                        const Quantizer& next);

// Calls the converter: on the integers of its input, if it only moves elements
// or takes their mean.
Tensor ConvertKeepingIntegers(const Converter& converter, OnnxNode& n);

}  // namespace convd::importer

#endif  // CONVD_GRAPH_ONNX_QDQ_H_
