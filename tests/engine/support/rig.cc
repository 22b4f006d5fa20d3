#include "tests/engine/support/rig.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "absl/log/check.h"
#include "absl/strings/match.h"
#include "common/status_macros.h"
#include "engine/device/discovery.h"
#include "engine/source/source.h"

namespace convd::testing {
namespace {

constexpr std::byte kPoison{0xff};

class PoisoningDevice : public DeviceWrapper {
 public:
  using DeviceWrapper::DeviceWrapper;

  absl::StatusOr<std::unique_ptr<DeviceBuffer>> Allocate(
      int64_t bytes) override {
    ASSIGN_OR_RETURN(auto buffer, DeviceWrapper::Allocate(bytes));
    const std::vector<std::byte> poison(bytes, kPoison);
    RETURN_IF_ERROR(Upload(*buffer, {poison}));
    ASSIGN_OR_RETURN(const auto event, Mark(false));
    RETURN_IF_ERROR(event->Wait());
    return buffer;
  }
};

// The rows of a dense tensor, with poison in their margins.
std::vector<std::byte> WithMargins(std::span<const std::byte> dense,
                                   int64_t channels, const Margins& margins,
                                   int size) {
  const int64_t count = std::ssize(dense) / size;
  std::vector wide((count + count / channels * margins.total()) * size,
                   kPoison);
  for (int64_t first = 0; first < count; first += channels) {
    std::ranges::copy(dense.subspan(first * size, channels * size),
                      wide.begin() + margins.Place(first, channels) * size);
  }
  return wide;
}

absl::StatusOr<std::vector<std::byte>> WithoutMargins(
    const std::vector<std::byte>& wide, const Problem& p) {
  const int64_t channels = p.all_out_channels();
  const int size = SizeOf(p.type);
  std::vector<std::byte> dense;
  for (int64_t first = 0; first < p.output_elements(); first += channels) {
    const auto row =
        wide.begin() + p.output_margins.Place(first, channels) * size;
    dense.insert(dense.end(), row, row + channels * size);
  }
  if (WithMargins(dense, channels, p.output_margins, size) != wide)
    return absl::DataLossError("the plan wrote to the output's margins");
  return dense;
}

}  // namespace

std::shared_ptr<Device> OpenTestDevice(const std::string& backend) {
  absl::StatusOr<std::shared_ptr<Device>> device = OpenDevice(backend);
  CHECK_OK(device.status());
  if (const char* name = std::getenv("CONVD_TEST_GPU")) {
    CHECK(absl::StrContains((*device)->info().name, name))
        << "the device is " << (*device)->info().name;
  }
  return *device;
}

Rig& Rig::For(const std::string& backend) {
  // Never destroyed: a driver may be unloaded first.
  static auto& rigs = *new std::map<std::string, Rig*>;
  Rig*& rig = rigs[backend];
  if (rig == nullptr) rig = new Rig(backend);
  return *rig;
}

Rig::Rig(const std::string& backend)
    : device_(std::make_shared<PoisoningDevice>(OpenTestDevice(backend))),
      kernels_(*device_, {}),
      executor_(*device_, {.active_bytes = 1 << 30}) {}

std::vector<Plan> Rig::Plans(const Example& example) const {
  absl::StatusOr<Ranking> ranking =
      Planner(AllAlgorithms(), info())
          .Rank(example.problem(), example.spec().algorithm);
  CHECK_OK(ranking.status()) << example.spec();
  return std::move(ranking->plans);
}

absl::StatusOr<std::vector<std::byte>> Rig::Run(const Example& example,
                                                const Plan& plan, bool joined) {
  const Problem p = example.problem();
  const std::vector<std::byte> input =
      WithMargins(example.input_bytes(), p.all_in_channels(), p.input_margins,
                  SizeOf(p.type));
  std::vector<std::byte> output(p.output_bytes(), kPoison);
  Job job{.model = example.model(),
          .inputs = {{input}},
          .outputs = {output},
          .schedule = OnePass(plan)};
  const std::vector<std::byte> residual =
      WithMargins(example.residual_bytes(), p.all_out_channels(),
                  p.residual_margins, SizeOf(p.type));
  if (example.spec().residual) job.inputs.push_back({residual});
  ASSIGN_OR_RETURN(job.executable, Compile(plan, job.model.get(), kernels_));
  if (joined) {
    ASSIGN_OR_RETURN(
        job.executable,
        WithMegakernels(*job.executable, std::vector(plan.steps.size(), true),
                        info(), kernels_));
  }
  for (const Dispatch* dispatch : DispatchesOf(plan)) {
    const MutexLock lock(mutex_);
    kernels_run_.insert(KernelKey(*dispatch));
  }
  RETURN_IF_ERROR(executor_.SubmitAndWait(std::move(job)).status());
  return WithoutMargins(output, p);
}

bool Rig::HasRunKernelsOf(const Plan& plan) const {
  return std::ranges::all_of(DispatchesOf(plan), [&](const Dispatch* dispatch) {
    const MutexLock lock(mutex_);
    return kernels_run_.contains(KernelKey(*dispatch));
  });
}

::testing::AssertionResult Rig::Passes(const Example& example,
                                       const Plan& plan) {
  const auto output = Run(example, plan);
  ::testing::AssertionResult result =
      output.ok() ? example.Accepts(*output)
                  : ::testing::AssertionFailure() << output.status();
  if (result) return result;
  return result << "\n  " << plan.algorithm << " (" << plan.variant << ") on "
                << info().name << "\n  " << example.spec();
}

::testing::AssertionResult Rig::Passes(const Example& example) {
  std::vector<Plan> plans = Plans(example);
  if (!info().is_gpu) plans.resize(1);
  for (const Plan& plan : plans) StartCompiling(plan, kernels_);
  for (const Plan& plan : plans) {
    if (auto result = Passes(example, plan); !result) return result;
  }
  return ::testing::AssertionSuccess();
}

}  // namespace convd::testing
