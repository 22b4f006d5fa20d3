// When an engine tunes, and what it leaves out.
#include <chrono>
#include <future>
#include <thread>

#include "engine/runtime/engine.h"
#include "tests/engine/support/rig.h"

namespace convd::testing {
namespace {

class Redescribed : public DeviceWrapper {
 public:
  explicit Redescribed(void (*change)(DeviceInfo&))
      : DeviceWrapper(OpenTestDevice("opencl")), info_(DeviceWrapper::info()) {
    change(info_);
  }
  const DeviceInfo& info() const override { return info_; }

 private:
  DeviceInfo info_;
};

void ExpectRight(Engine& engine, const Example& example,
                 std::shared_ptr<const Model> model, bool tune) {
  const std::vector<std::byte> input = example.input_bytes();
  std::vector<std::byte> output(example.output_desc().bytes());
  const auto done = std::make_shared<std::promise<absl::Status>>();
  engine.Run({.model = std::move(model),
              .inputs = {{example.input_desc(), {input}}},
              .outputs = {output},
              .tune = tune},
             [done](const auto& result) { done->set_value(result.status()); });
  ASSERT_EQ(done->get_future().get(), absl::OkStatus());
  ASSERT_TRUE(example.Accepts(output));
}

TEST(TuningOnRequest, LeavesOutALayerInPieces) {
  const auto engine =
      Engine::Create(std::make_shared<Redescribed>([](DeviceInfo& info) {
                       info.limits.binding_bytes = 1 << 20;
                     }),
                     {});
  const Example example({.in_channels = 4,
                         .out_channels = 4,
                         .input = {1, 300, 300},
                         .algorithm = "gemv"});
  ExpectRight(*engine, example, example.model(), true);
  EXPECT_EQ(engine->counters().tunings, 0);
}

TEST(BackgroundTuning, GoesOnBetweenTheRequestsOfASteadyLoad) {
  const auto engine =
      Engine::Create(std::make_shared<Redescribed>(
                         [](DeviceInfo& info) { info.is_gpu = true; }),
                     {});
  const Example example(
      {.in_channels = 4, .out_channels = 4, .algorithm = "gemv"});
  const std::shared_ptr<const Model> model = example.model();
  const auto end = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (engine->counters().tunings == 0) {
    ASSERT_LT(std::chrono::steady_clock::now(), end);
    ASSERT_NO_FATAL_FAILURE(ExpectRight(*engine, example, model, false));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace
}  // namespace convd::testing
