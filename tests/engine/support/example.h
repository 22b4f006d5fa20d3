// A layer with data, and its float64 reference. The reference works from the
// spec alone, and shares no arithmetic with the plans or the kernels.
#ifndef CONVD_TESTS_ENGINE_SUPPORT_EXAMPLE_H_
#define CONVD_TESTS_ENGINE_SUPPORT_EXAMPLE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/problem.h"
#include "engine/check/host_values.h"
#include "graph/model.h"
#include "gtest/gtest.h"

namespace convd::testing {

enum class Data : uint8_t {
  kRandom,    // Uniform around 0.
  kPositive,  // Errors of one sign add up.
  kFlat,      // A flat image under a box filter.
  kEdge,      // A bright image under filters that sum to about 0.
};

struct Spec {
  int rank = 2;
  int64_t batch = 1;
  int64_t groups = 1;
  int64_t in_channels = 1;  // Of one group, as is out_channels.
  int64_t out_channels = 1;
  Dims input = kOnes;
  Dims filter = kOnes;
  Dims stride = kOnes;
  Dims dilation = kOnes;
  Dims before = {};
  Dims after = {};
  Dims output_padding = {};
  bool same = false;
  bool ceil = false;
  bool transposed = false;
  // The filter covers the input, and the layer is described as fully connected,
  // trained behind NCHW if weight_layout is OIHW, and else NHWC.
  bool fully_connected = false;
  Layout layout = Layout::kNchw;
  WeightLayout weight_layout = WeightLayout::kOihw;
  DataType type = DataType::kFloat32;
  bool bias = true;
  bool residual = false;  // Only the problem has it, not the model.
  bool add_after_activation = false;
  bool scaled = false;       // Float weights have scales.
  bool per_channel = false;  // A scale, and any zero point, for each channel.
  Margins input_margins;     // Only the problem has these three, too.
  Margins output_margins;
  Margins residual_margins;
  bool symmetric = false;  // Quantized: the weights have no zero point.
  Activation activation;
  bool fast_math = false;
  // Plans for the second bound as `auto` does, even if `algorithm` is set.
  bool window_bound = true;
  std::string algorithm;
  Data data = Data::kRandom;
  double magnitude = 1;  // Of the input and bias.
  uint64_t seed = 1;
};

std::ostream& operator<<(std::ostream& stream, const Spec& spec);

// The cell of a grid of `size` that a row-major index names, in any plane.
Dims Unflatten(int64_t index, const Dims& size);

class Example {
 public:
  explicit Example(Spec spec);

  const Spec& spec() const { return spec_; }
  // A test may change values, to ones that the type holds exactly.
  std::vector<double>& x() { return x_; }  // [batch][channel][z][y][x]
  std::vector<double>& w() { return w_; }  // [filter][channel][z][y][x]

  std::shared_ptr<const Model> model() const;
  TensorDesc input_desc() const;
  std::vector<std::byte> input_bytes() const;
  std::vector<std::byte> residual_bytes() const;
  TensorDesc output_desc() const;
  Problem problem() const;

  // Both bounds of the accuracy contract. Where the reference is not finite,
  // the output must be the same. A large example is checked on a seeded choice
  // of outputs.
  ::testing::AssertionResult Accepts(std::span<const std::byte> output) const;

 private:
  struct Sum {
    double value = 0;
    double after = 0;      // What is added after the activation.
    double magnitude = 0;  // Of the terms.
    double brightest = 0;  // The largest magnitude in the window.
    double added = 0;      // The magnitudes of the bias and the residual.
  };

  Layer MakeLayer() const;
  std::vector<double> StoredWeights() const;
  Shape ShapeOf(int64_t channels, const Dims& space) const;
  int64_t StoredIndex(int64_t index, int64_t channels, const Dims& space) const;
  Sum SumAt(int64_t index) const;
  // The error that the second bound allows, or infinity if it does not apply.
  double WindowBound(const Sum& sum, double filter_norm) const;
  std::vector<int64_t> CheckedOutputs(int64_t sample) const;
  // Before its last rounding. Where an earlier one nearly ties, it is as near
  // to `actual` as either way allows.
  double Requantized(const Sum& sum, int64_t channel, double actual) const;

  Spec spec_;
  Dims output_ = kOnes;
  std::vector<double> x_;
  std::vector<double> w_;
  std::vector<double> bias_;
  std::vector<double> residual_;  // As it is stored.
  Quantization quantization_;
  IntegerSum integer_sum_;
  std::vector<double> scales_;
  std::vector<double> zero_points_;
};

}  // namespace convd::testing

#endif  // CONVD_TESTS_ENGINE_SUPPORT_EXAMPLE_H_
