// Converts ONNX's Attention.
#include "graph/ops/attention.h"

#include <cmath>

#include "graph/onnx/onnx_node.h"

namespace convd::importer {
namespace {

using enum op::Function;

// As [batch, heads, tokens, head].
Tensor WithHeads(const OnnxNode& n, const Tensor& x, std::string_view count) {
  const auto heads = static_cast<double>(n.Int(count, 0));
  if (x.rank == 4) return x;
  if (x.rank != 3 || heads < 1) {
    return n.g.Refuse("Q, K and V need four axes, or three and ", count);
  }
  return n.g.Transpose(n.g.Reshape(x, {0, 0, heads, -1}), {0, 2, 1, 3});
}

// 0 where a query may see a key, and minus infinity elsewhere.
Tensor CausalBias(GraphBuilder& g, const Scalar& queries, const Scalar& keys,
                  const Scalar& past) {
  const Tensor rows =
      g.Reshape(g.Range(DataType::kFloat32, past + 1, 1, queries), {-1, 1});
  const Tensor ahead =
      g.Binary(kSubtract, rows, g.Range(DataType::kFloat32, 0, 1, keys));
  return g.Unary(kLog, g.Activate(ahead, ActivationKind::kClamp, {0, 1}));
}

// The heads of `x` as [heads of k and v][queries' heads that share one of
// those].
Tensor Grouped(GraphBuilder& g, const Tensor& x, const Scalar& groups) {
  if (x.rank < 3) return x;
  Scalars shape = g.ShapeOf(x);
  const auto heads = shape.end() - 3;
  const Scalar outer = Compute(SizeOperation::kMinimum, *heads, groups);
  *heads = *heads / outer;
  shape.insert(heads, outer);
  return g.Reshape(x, shape);
}

Tensor Attention(OnnxNode& n) {
  GraphBuilder& g = n.g;
  // The fused operator has none of these.
  if (n.Real("softcap", 0) != 0 || n.Has(6) || n.IsRead(3)) return n.expand();
  n.outputs_are_independent = true;
  // The softmax is always in float32, and nothing reads the scores.
  n.Ignore({"softmax_precision", "qk_matmul_output_mode"});
  const Tensor q = WithHeads(n, n.In(0), "q_num_heads");
  Tensor k = WithHeads(n, n.In(1), "kv_num_heads");
  Tensor v = WithHeads(n, n.In(2), "kv_num_heads");
  const Scalar past = n.Has(4) ? g.SizeOf(n.In(4), 2) : 0;
  if (n.Has(4)) k = g.Concat({n.In(4), k}, 2);
  if (n.Has(5)) v = g.Concat({n.In(5), v}, 2);
  if (n.outputs.size() > 1) n.outputs[1] = k;
  if (n.outputs.size() > 2) n.outputs[2] = v;

  std::optional<Tensor> bias;
  if (n.Has(3)) bias = n.In(3);
  if (bias && bias->type == DataType::kBool)
    bias = g.Unary(kLog, g.Cast(*bias, DataType::kFloat32));
  if (n.Int("is_causal", 0) != 0) {
    const Tensor causal = CausalBias(g, g.SizeOf(q, 2), g.SizeOf(k, 2), past);
    bias = bias ? g.Binary(kAdd, *bias, causal) : causal;
  }
  const Scalar depth = g.SizeOf(q, 3);
  if (!n.Has("scale") && !depth.known()) return n.expand();
  const op::Attention attention{
      static_cast<float>(n.Real("scale", 1 / std::sqrt(depth.number)))};

  std::vector<Tensor> inputs = {q, k, v};
  if (bias) inputs.push_back(*bias);
  const Scalar groups = g.SizeOf(k, 1);
  for (Tensor& input : inputs) input = Grouped(g, input, groups);
  const Tensor y =
      g.Reshape(g.Apply(attention, inputs),
                {0, g.SizeOf(q, 1), g.SizeOf(q, 2), g.SizeOf(v, 3)});
  return n.In(0).rank == 4
             ? y
             : g.Reshape(g.Transpose(y, {0, 2, 1, 3}), {0, 0, -1});
}

}  // namespace

std::span<const Converter> AttentionConverters() {
  static constexpr Converter kConverters[] = {{"Attention", Attention}};
  return kConverters;
}

}  // namespace convd::importer
