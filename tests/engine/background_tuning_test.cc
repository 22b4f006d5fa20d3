// An engine that is never idle still tunes its hot shapes, on a GPU.
#include <chrono>
#include <future>
#include <thread>

#include "engine/runtime/engine.h"
#include "tests/engine/support/rig.h"

namespace convd::testing {
namespace {

class DescribedAsGpu : public DeviceWrapper {
 public:
  DescribedAsGpu()
      : DeviceWrapper(OpenTestDevice("opencl")), info_(DeviceWrapper::info()) {
    info_.is_gpu = true;
  }
  const DeviceInfo& info() const override { return info_; }

 private:
  DeviceInfo info_;
};

TEST(BackgroundTuning, GoesOnBetweenTheRequestsOfASteadyLoad) {
  const auto engine = Engine::Create(std::make_shared<DescribedAsGpu>(), {});
  const Example example(
      {.in_channels = 4, .out_channels = 4, .algorithm = "gemv"});
  const std::shared_ptr<const Model> model = example.model();
  const std::vector<std::byte> input = example.input_bytes();
  const auto end = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (engine->counters().tunings == 0) {
    ASSERT_LT(std::chrono::steady_clock::now(), end);
    std::vector<std::byte> output(example.output_desc().bytes());
    const auto done = std::make_shared<std::promise<absl::Status>>();
    engine->Run(
        {.model = model,
         .inputs = {{example.input_desc(), {input}}},
         .outputs = {output}},
        [done](const auto& result) { done->set_value(result.status()); });
    ASSERT_EQ(done->get_future().get(), absl::OkStatus());
    ASSERT_TRUE(example.Accepts(output));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace
}  // namespace convd::testing
