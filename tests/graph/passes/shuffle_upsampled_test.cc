#include "graph/ops/resize.h"
#include "tests/graph/test_graph.h"

namespace convd::testing {
namespace {

using Coordinates = op::Resize::Coordinates;

op::Layer Layer3x3(int64_t filters = 64, DataType type = DataType::kFloat32,
                   const std::vector<double>& taps = {1, 2, 3, 4, 5, 6, 7, 8,
                                                      9}) {
  op::Layer layer;
  layer.operation = Convolution{.pads_before = {1, 1}, .pads_after = {1, 1}};
  layer.Set(Slot::kWeights, Filled({type, {filters, 64, 3, 3}}, taps));
  return layer;
}

op::Resize Doubling() { return {.axes = {2, 3}, .scales = {2, 2}}; }

class ShuffleUpsampled : public GraphTest {
 protected:
  Value* Image(int64_t side = -1, DataType type = DataType::kFloat32) {
    return graph_.AddInput("image", TensorDesc{type, {-1, 64, side, side}});
  }
  Value* Upsampled(Value* x) { return Add(Doubling(), {x}); }
};

TEST_F(ShuffleUpsampled, SumsTheTapsThatReadOnePixel) {
  op::Layer layer = Layer3x3();
  layer.activation.kind = kRelu;
  Value* y = Add(layer, {Upsampled(Image())});
  const TensorType before = *y->type;
  const std::string part = "convolution + relu";
  EXPECT_THAT(After(pass::ShuffleUpsampled, {y}),
              ElementsAre(part, part, part, part, "concat", "depth_to_space"));
  EXPECT_EQ(*y->type, before);
  std::vector<std::vector<double>> filters;
  for (const Value* pixel : y->producer->inputs[0]->producer->inputs)
    filters.emplace_back(NumbersOf(pixel, Slot::kWeights)).resize(4);
  EXPECT_THAT(
      filters,
      ElementsAre(ElementsAre(1, 5, 11, 28), ElementsAre(3, 3, 24, 15),
                  ElementsAre(5, 16, 7, 17), ElementsAre(12, 9, 15, 9)));
}

// Whether the host's resize repeats each pixel of a small image 2x2 times.
bool Repeats(const op::Resize& resize) {
  const TensorDesc desc{.shape = {1, 1, 3, 3}};
  const HostTensor x{desc, std::string(Filled(desc, {1, 2, 3, 4, 5}).data)};
  HostTensor y = HostTensor::Zeros({.shape = {1, 1, 6, 6}});
  const TensorType type = TypeOf(desc);
  resize.Evaluate({"resize", {&type}}, std::array{&x}, y);
  for (int64_t i = 0; i < y.size(); ++i) {
    if (y.Number(i) != x.Number(i / 12 * 3 + i % 6 / 2)) return false;
  }
  return true;
}

TEST_F(ShuffleUpsampled, TakesTheModesThatRepeatPixels) {
  std::map<Value*, bool> is_taken;
  std::vector<Value*> outputs;
  for (const auto& coordinates : op::Resize::kCoordinates) {
    if (coordinates.value == Coordinates::kCropAndResize) continue;
    for (const auto& nearest : op::Resize::kNearestModes) {
      op::Resize resize = Doubling();
      resize.coordinates = coordinates.value;
      resize.nearest_mode = nearest.value;
      outputs.push_back(Add(Layer3x3(), {Add(resize, {Image()})}));
      is_taken[outputs.back()] =
          Repeats(resize) && coordinates.value != Coordinates::kAlignCorners;
    }
  }
  After(pass::ShuffleUpsampled, outputs);
  for (const auto& [y, wanted] : is_taken)
    EXPECT_EQ(y->From<op::Layer>() == nullptr, wanted) << y->id;
  EXPECT_EQ(context_.rewrites, 11);
}

TEST_F(ShuffleUpsampled, TakesSizesThatAreTwiceThoseOfTheImage) {
  const auto resized = [&](double height, double width) {
    const op::Resize resize{.axes = {2, 3}, .sizes = {height, width}};
    return Add(Layer3x3(), {Add(resize, {Image(16)})});
  };
  After(pass::ShuffleUpsampled, {resized(32, 32), resized(32, 33)});
  EXPECT_EQ(context_.rewrites, 1);
  EXPECT_THAT(context_.declined,
              ElementsAre(HasSubstr("does not just repeat")));
}

TEST_F(ShuffleUpsampled, SaysWhyItDeclines) {
  Value* shared = Upsampled(Image());
  op::Layer grouped = Layer3x3(128);
  grouped.Set(Slot::kWeights, Filled({.shape = {128, 32, 3, 3}}, {1}));
  std::get<Convolution>(grouped.operation).groups = 2;
  const DataType half = DataType::kFloat16;
  After(pass::ShuffleUpsampled,
        {shared, Add(Layer3x3(), {shared}),
         Add(Layer3x3(63), {Upsampled(Image())}),
         Add(Layer3x3(), {Upsampled(Image(15))}),
         Add(grouped, {Upsampled(Image())}),
         Add(Layer3x3(), {Upsampled(Image()), Image()}),
         Add(Layer3x3(64, half), {Upsampled(Image())}),
         Add(Layer3x3(64, half, {2e4}), {Upsampled(Image(-1, half))})});
  EXPECT_THAT(
      context_.declined,
      ElementsAre(HasSubstr("needed elsewhere"), HasSubstr("too few channels"),
                  HasSubstr("too few pixels"), HasSubstr("grouped"),
                  HasSubstr("second input"), HasSubstr("too coarse"),
                  HasSubstr("overflow")));
  EXPECT_EQ(context_.rewrites, 0);
}

TEST_F(ShuffleUpsampled, LeavesOtherWindowsAndInterpolations) {
  std::vector<Value*> outputs;
  for (const Convolution& conv : std::vector<Convolution>{
           {},
           {.pads_before = {1, 1}, .pads_after = {1, 0}},
           {.strides = {2, 2}, .padding_mode = PaddingMode::kSame},
           {.dilations = {2, 2}, .padding_mode = PaddingMode::kSame},
           {.padding_mode = PaddingMode::kSame, .transposed = true}}) {
    op::Layer layer = Layer3x3();
    layer.operation = conv;
    outputs.push_back(Add(layer, {Upsampled(Image())}));
  }
  op::Resize linear = Doubling();
  linear.interpolation = op::Interpolation::kLinear;
  outputs.push_back(Add(Layer3x3(), {Add(linear, {Image()})}));
  After(pass::ShuffleUpsampled, outputs);
  EXPECT_EQ(context_.rewrites, 0);
}

}  // namespace
}  // namespace convd::testing
