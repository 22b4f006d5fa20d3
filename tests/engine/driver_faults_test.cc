// Callers get right answers from an engine whose driver fails some kernels. No
// status is INTERNAL, which is what makes the server restart an engine.
#include <algorithm>
#include <filesystem>
#include <future>
#include <sstream>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/status_macros.h"
#include "engine/device/discovery.h"
#include "engine/runtime/device_check.h"
#include "engine/runtime/engine.h"
#include "engine/source/source.h"
#include "gmock/gmock.h"
#include "graph/ops/activation.h"
#include "shaders/embedded.h"
#include "spdlog/sinks/ostream_sink.h"
#include "spdlog/spdlog.h"
#include "tests/engine/support/faulty_device.h"

namespace convd::testing {
namespace {

using ::testing::Contains;
using ::testing::Field;
using ::testing::HasSubstr;

template <typename T, typename Call>
T Await(Call call) {
  const auto promise = std::make_shared<std::promise<T>>();
  call([promise](T result) { promise->set_value(std::move(result)); });
  return promise->get_future().get();
}

std::function<bool(const std::string&)> MadeFrom(std::string_view path) {
  const std::string_view text =
      std::ranges::find(EmbeddedFiles(), path, &EmbeddedFile::path)->text;
  return [text](const std::string& source) {
    return absl::StrContains(source, text);
  };
}

bool Every(const std::string& /*source*/) { return true; }

// A layer for which `auto` takes that algorithm.
Example LayerFor(const std::string& algorithm, const Rig& rig) {
  for (const int64_t size : {12, 1, 40, 160}) {
    for (const int64_t filter : {3, 1, 5, 31}) {
      for (const auto& [groups, channels] : {std::pair{1, 1},
                                             {8, 1},
                                             {1, 4},
                                             {1, 12},
                                             {1, 64},
                                             {1, 128},
                                             {1, 512}}) {
        if (filter * channels * size > 100'000) continue;
        Example example({.groups = groups,
                         .in_channels = channels,
                         .out_channels = channels,
                         .input = {1, size, size},
                         .filter = {1, filter, filter},
                         .same = true});
        if (rig.Plans(example)[0].algorithm == algorithm) return example;
      }
    }
  }
  ADD_FAILURE() << "no layer takes " << algorithm;
  return Example({});
}

class DriverFaults : public ::testing::Test {
 protected:
  DriverFaults() {
    spdlog::set_default_logger(std::make_shared<spdlog::logger>(
        "test", std::make_shared<spdlog::sinks::ostream_sink_mt>(log_)));
    std::filesystem::remove_all(folder_);
  }
  ~DriverFaults() override {
    engine_.reset();
    spdlog::set_default_logger(logger_);
    if (HasFailure()) std::cout << log_.str();
  }

  // A new engine, on the cache folder of those before it.
  void Start(const std::string& backend, Fault fault,
             std::function<bool(const std::string&)> strikes) {
    engine_.reset();
    device_ =
        std::make_shared<FaultyDevice>(backend, fault, std::move(strikes));
    engine_ =
        Engine::Create(device_, {.cache_dir = folder_, .idle_tuning = false});
  }

  // The fault strikes the slowest kernel of the layer's best plan.
  void StartAgainstBestPlan(const std::string& backend, Fault fault,
                            const Example& example) {
    const Rig& rig = Rig::For(backend);
    const Plan best = rig.Plans(example)[0];
    const std::string source = KernelSource(
        std::get<Dispatch>(std::ranges::max(best.steps, {}, EstimatedUs)),
        rig.info().backend);
    Start(backend, fault,
          [source](const std::string& other) { return other == source; });
  }

  absl::StatusOr<RunResult> Run(std::shared_ptr<const Model> model,
                                const InputTensor& input,
                                std::span<std::byte> output,
                                bool tune = false) {
    return Await<absl::StatusOr<RunResult>>([&](const auto& done) {
      engine_->Run({.model = std::move(model),
                    .inputs = {input},
                    .outputs = {output},
                    .tune = tune},
                   done);
    });
  }

  // Expects a right answer if there is one, and gives the algorithm that ran.
  absl::StatusOr<std::string> Run(const Example& example, bool tune = false) {
    if (!model_) model_ = example.model();
    const std::vector<std::byte> input = example.input_bytes();
    std::vector<std::byte> output(example.output_desc().bytes());
    ASSIGN_OR_RETURN(
        const RunResult result,
        Run(model_, {example.input_desc(), {input}}, output, tune));
    EXPECT_TRUE(example.Accepts(output));
    return result.algorithms[0];
  }

  absl::Status Warm(const Example& example) {
    return Await<absl::Status>(
        [&](const auto& done) { engine_->Warm(example.model(), done); });
  }

  std::vector<CandidateReport> Candidates(const Example& example) {
    return Await<absl::StatusOr<Explanation>>([&](const auto& done) {
             const auto model = example.model();
             engine_->Explain({model, &model->graph}, {example.input_desc()},
                              done);
           })
        .value()
        .nodes[0]
        .candidates;
  }

  int64_t Logged(std::string_view text) const {
    return std::ssize(
               std::vector<std::string>(absl::StrSplit(log_.str(), text))) -
           1;
  }

  const std::shared_ptr<spdlog::logger> logger_ = spdlog::default_logger();
  const std::filesystem::path folder_ = ::testing::TempDir() + "driver_faults";
  std::ostringstream log_;
  std::shared_ptr<const Model> model_;
  std::shared_ptr<FaultyDevice> device_;
  std::unique_ptr<Engine> engine_;
};

struct Kind {
  Fault fault;
  const char* name;
  const char* reason;
};

class EachAlgorithm
    : public DriverFaults,
      public ::testing::WithParamInterface<std::tuple<const char*, Kind>> {};

TEST_P(EachAlgorithm, GivesWayToTheNextPlan) {
  const auto& [algorithm, kind] = GetParam();
  const Example example = LayerFor(algorithm, Rig::For("gles"));
  StartAgainstBestPlan("gles", kind.fault, example);
  ASSERT_EQ(Run(example).status(), absl::OkStatus());
  const int faults = device_->faults();
  EXPECT_GT(faults, 0);
  const int64_t drops = Logged("a plan is dropped");
  EXPECT_GT(drops, 0);
  EXPECT_EQ(Logged(kind.reason), drops);
  EXPECT_THAT(Candidates(example),
              Contains(::testing::AllOf(
                  Field(&CandidateReport::algorithm, algorithm),
                  Field(&CandidateReport::reason, HasSubstr(kind.reason)))));

  // Another model of the same layer neither tries the kernel nor logs it again.
  model_.reset();
  ASSERT_EQ(Run(example).status(), absl::OkStatus());
  EXPECT_EQ(device_->faults(), faults);
  EXPECT_EQ(Logged("a plan is dropped"), drops);
}

INSTANTIATE_TEST_SUITE_P(
    All, EachAlgorithm,
    ::testing::Combine(::testing::Values("gemm", "direct", "depthwise", "gemv",
                                         "winograd", "fft"),
                       ::testing::Values(Kind{Fault::kFailedBuild, "build",
                                              "failed to build"},
                                         Kind{Fault::kRefusedLaunch, "launch",
                                              "failed to launch"},
                                         Kind{Fault::kWrongAnswer, "answer",
                                              "gave a wrong answer"})),
    [](const auto& test) {
      return absl::StrCat(std::get<0>(test.param), "_",
                          std::get<1>(test.param).name);
    });

TEST_F(DriverFaults, AModelIsCreatedThoughAWholeAlgorithmFailsToBuild) {
  const Example example = LayerFor("depthwise", Rig::For("opencl"));
  Start("opencl", Fault::kFailedBuild, MadeFrom("depthwise/depthwise.kernel"));
  ASSERT_EQ(Warm(example), absl::OkStatus());
  EXPECT_GT(device_->faults(), 0);
  EXPECT_NE(Run(example).value(), "depthwise");

  Spec forced = example.spec();
  forced.algorithm = "depthwise";
  const absl::Status refusal = Warm(Example(forced));
  EXPECT_TRUE(absl::IsFailedPrecondition(refusal)) << refusal;
  EXPECT_THAT(refusal.message(), HasSubstr("failed to build"));
}

TEST_F(DriverFaults, ALaunchThatIsRefusedAfterItsCheckCostsNoCall) {
  const Example example = LayerFor("depthwise", Rig::For("opencl"));
  StartAgainstBestPlan("opencl", Fault::kNone, example);
  ASSERT_EQ(Run(example).status(), absl::OkStatus());
  device_->set_fault(Fault::kRefusedLaunch);
  for (int call = 0; call < 3; ++call)
    ASSERT_EQ(Run(example).status(), absl::OkStatus());
  EXPECT_EQ(device_->faults(), 1);
}

TEST_F(DriverFaults, PlansAreMadeToFitAKernelsOwnLimitOnWorkItems) {
  const Example example(
      {.input = {1, 500, 500}, .filter = {1, 31, 31}, .same = true});
  const Plan best = Rig::For("opencl").Plans(example)[0];
  ASSERT_GT(std::get<Dispatch>(best.steps[0]).group_size, 256);
  Start("opencl", Fault::kSmallGroups, Every);
  EXPECT_EQ(Run(example).value(), "fft");
  EXPECT_EQ(Candidates(example)[0].variant, best.variant);
  EXPECT_EQ(device_->faults(), 0);
}

TEST_F(DriverFaults, VerdictsOutlastTheEngine) {
  const Example example = LayerFor("depthwise", Rig::For("opencl"));
  StartAgainstBestPlan("opencl", Fault::kWrongAnswer, example);
  ASSERT_EQ(Run(example).status(), absl::OkStatus());
  const int checked_run = device_->launches();

  // This time the fault would not show, as a race may not.
  StartAgainstBestPlan("opencl", Fault::kNone, example);
  EXPECT_THAT(Candidates(example), Contains(Field(&CandidateReport::reason,
                                                  HasSubstr("wrong answer"))));
  ASSERT_EQ(Run(example).status(), absl::OkStatus());
  EXPECT_EQ(device_->launches(), 3)
      << "weights, bias and layer; the first took " << checked_run;
}

class Crashes : public DriverFaults,
                public ::testing::WithParamInterface<Fault> {};

TEST_P(Crashes, TheNextEngineTakesAnotherPlan) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const Example example = LayerFor("depthwise", Rig::For("gles"));
  const auto run = [&] {
    StartAgainstBestPlan("gles", GetParam(), example);
    return Run(example).status();
  };
  ASSERT_DEATH(run().IgnoreError(), "");
  EXPECT_EQ(run(), absl::OkStatus());
  EXPECT_THAT(Candidates(example),
              Contains(Field(&CandidateReport::reason,
                             HasSubstr("crashed the driver"))));
}

INSTANTIATE_TEST_SUITE_P(All, Crashes,
                         ::testing::Values(Fault::kCrashedBuild,
                                           Fault::kCrashedLaunch));

TEST_F(DriverFaults, AWrongSpecializedKernelLeavesTheGenericOne) {
  const Example example({.in_channels = 16,
                         .out_channels = 16,
                         .input = {1, 64, 64},
                         .filter = {1, 3, 3},
                         .algorithm = "direct"});
  Start("opencl", Fault::kWrongAnswer, [](const std::string& source) {
    return absl::StrContains(source, "#define OUT_W ((62))");
  });
  ASSERT_EQ(Run(example, true).status(), absl::OkStatus());
  EXPECT_GT(device_->faults(), 0);
  EXPECT_GT(Candidates(example)[0].measured_us, 0);
}

TEST_F(DriverFaults, ADeviceWithNoRightPlanFailsItsCheck) {
  Start("gles", Fault::kWrongAnswer, Every);
  const absl::Status status = engine_->CheckDevice();
  EXPECT_TRUE(absl::IsFailedPrecondition(status)) << status;
  EXPECT_THAT(status.message(), HasSubstr("no algorithm works"));
}

TEST_F(DriverFaults, BuildsAreTriedAgainOnceNoPlanIsLeft) {
  const Example example = LayerFor("depthwise", Rig::For("opencl"));
  Start("opencl", Fault::kFailedBuild, Every);
  EXPECT_TRUE(absl::IsFailedPrecondition(Run(example).status()));
  device_->set_fault(Fault::kNone);
  EXPECT_EQ(Run(example).value(), "depthwise");
}

class Operators : public DriverFaults {
 protected:
  // Squares 1,000 threes.
  absl::Status Square(bool tune) {
    auto model = std::make_shared<Model>();
    Graph& graph = model->graph;
    Value* x = graph.AddInput("x", {});
    graph.AddOutput(
        graph.Add(op::Activation{{ActivationKind::kSquare}}, {x}).output());
    model->constants.resize(1);
    const std::vector<float> input(1000, 3);
    std::vector<float> output(input.size());
    RETURN_IF_ERROR(
        Run(model,
            {{DataType::kFloat32, {1000}}, {std::as_bytes(std::span(input))}},
            std::as_writable_bytes(std::span(output)), tune)
            .status());
    EXPECT_THAT(output, ::testing::Each(9));
    return absl::OkStatus();
  }
};

TEST_F(Operators, AWrongKernelIsRefusedByName) {
  Start("opencl", Fault::kWrongAnswer, MadeFrom("ops/map.kernel"));
  const absl::Status status = Square(false);
  EXPECT_TRUE(absl::IsFailedPrecondition(status)) << status;
  EXPECT_THAT(status.message(), HasSubstr("map (generic) gave a wrong answer"));
}

TEST_F(Operators, AWrongSpecializedKernelLeavesTheGenericOne) {
  Start("opencl", Fault::kWrongAnswer, [](const std::string& source) {
    return absl::StrContains(source, "#define SPECIAL ((1))");
  });
  EXPECT_EQ(Square(true), absl::OkStatus());
  EXPECT_EQ(Logged("a plan is dropped"), 1);
}

TEST(DeviceCheck, NamesWhatFails) {
  FaultyDevice device("gles", Fault::kWrongAnswer,
                      MadeFrom("gemv/gemv.kernel"));
  std::string what;
  std::vector<std::string> failed;
  CheckEveryAlgorithm(device, {[&](const std::string& name) { what = name; },
                               [&](const absl::Status& outcome) {
                                 if (!outcome.ok()) failed.push_back(what);
                               }});
  EXPECT_THAT(failed, ::testing::ElementsAre(HasSubstr("float32 gemv"),
                                             HasSubstr("float16 gemv"),
                                             HasSubstr("int8 gemv")));
}

// Fails the marker that follows a download.
class FailingMarker : public DeviceWrapper {
 public:
  using DeviceWrapper::DeviceWrapper;

  absl::Status Download(DeviceBuffer& from, std::span<std::byte> to) override {
    download_queued = true;
    return DeviceWrapper::Download(from, to);
  }
  absl::StatusOr<std::unique_ptr<DeviceEvent>> Mark(bool timed) override {
    if (download_queued) return absl::InternalError("the marker failed");
    return DeviceWrapper::Mark(timed);
  }
  absl::Status Drain() override {
    RETURN_IF_ERROR(DeviceWrapper::Drain());
    download_queued = false;
    return absl::OkStatus();
  }

  std::atomic<bool> download_queued = false;
};

TEST(Marker, AJobEndsOnlyOnceItsDownloadsHave) {
  FailingMarker device(OpenTestDevice("opencl"));
  KernelCache kernels(device, {});
  Executor executor(device, {});
  Plan plan;
  plan.Add({Role::kInput, 64});
  plan.Add({Role::kOutput, 64});
  plan.steps.emplace_back(
      Copy{.from = kInputBuffer, .to = kOutputBuffer, .run = 64});
  const std::vector<std::byte> input(64);
  std::vector<std::byte> output(64);
  const JobResult result = executor.SubmitAndWait(
      {.executable = Compile(plan, nullptr, kernels).value(),
       .inputs = {{input}},
       .outputs = {output},
       .schedule = OnePass(plan)});
  EXPECT_EQ(result.status(), absl::InternalError("the marker failed"));
  EXPECT_FALSE(device.download_queued);
}

TEST(Discovery, SaysHowAMesaGpuGetsOpenCl) {
  std::vector<DeviceInfo> devices = {
      {.name = "cpu-haswell", .vendor = "AuthenticAMD"},
      {.backend = Backend::kGles,
       .name = "AMD Radeon RX 6800 (radeonsi, navi21)",
       .vendor = "AMD",
       .driver = "OpenGL ES 3.2 Mesa 25.0.7",
       .is_gpu = true}};
  EXPECT_THAT(OpenClAdvice(devices).value_or(""),
              HasSubstr("RUSTICL_ENABLE=radeonsi"));
  devices[0].is_gpu = true;
  EXPECT_EQ(OpenClAdvice(devices), std::nullopt);
}

}  // namespace
}  // namespace convd::testing
