// Without a GPU, the tensor-core variants can at least be compiled: to PTX by
// clang, and then by NVIDIA's assembler.
#include "tests/engine/support/ptx.h"

#include <iterator>
#include <map>
#include <regex>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/read_file.h"
#include "engine/algorithms/attention/attention.h"
#include "engine/algorithms/matmul/matmul.h"
#include "engine/source/source.h"
#include "gmock/gmock.h"
#include "tests/engine/support/hopper.h"
#include "tests/engine/support/rig.h"

namespace convd::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

std::string Assemble(const Dispatch& dispatch, int gpu,
                     const std::string& name) {
  return AssemblerReport(PtxOf(dispatch, name), gpu, dispatch.ptx_target == 90,
                         name);
}

// The distinct PTX kernels that a Hopper GPU would be offered. The persistent
// loop has too many to compile them all: for each form of the operands only its
// largest tile is taken, which is the one nearest to its limit of registers.
std::map<std::string, std::pair<std::string, Dispatch>> KernelsOf(
    const Spec& spec) {
  std::map<std::string, std::pair<std::string, Dispatch>> kernels;
  const auto ranking = Planner(AllAlgorithms(), HopperInfo())
                           .Rank(Example(spec).problem(), "gemm");
  std::map<std::string, int64_t> most_sums;
  for (const Plan& plan : ranking.value().plans) {
    const auto& dispatch = std::get<Dispatch>(plan.steps.back());
    if (IsPersistent(plan)) {
      const int64_t sums = ValueOf(plan, "TILE_M") * ValueOf(plan, "TILE_N");
      const std::string form = IsScaled(plan)    ? "persistent scaled"
                               : IsBundled(plan) ? "persistent bundled"
                               : ValueOf(plan, "RUN") == 4 ? "persistent wide"
                                                           : "persistent";
      if (sums <= most_sums[form]) continue;
      most_sums[form] = sums;
      kernels[form] = {plan.variant, dispatch};
    } else if (dispatch.ptx_target > 0) {
      kernels.try_emplace(KernelKey(dispatch), plan.variant, dispatch);
    }
  }
  return kernels;
}

using Ptx = ::testing::TestWithParam<std::pair<std::string, Spec>>;

TEST_P(Ptx, EveryVariantAssembles) {
  Spec spec = GetParam().second;
  spec.input = {spec.rank == 3 ? 8 : 1, 64, 64};
  spec.filter = {spec.rank == 3 ? 3 : 1, 3, 3};
  spec.layout = Layout::kNhwc;
  spec.symmetric = true;
  spec.residual = spec.in_channels == 64;
  spec.activation = {ActivationKind::kRelu};
  const auto kernels = KernelsOf(spec);
  ASSERT_GT(kernels.size(), 1);
  ASSERT_TRUE(
      kernels.contains(spec.groups > 1 ? "persistent bundled" : "persistent"));
  ASSERT_EQ(
      kernels.contains("persistent scaled"),
      spec.type == DataType::kFloat32 && !spec.fast_math && spec.groups == 1);
  for (int index = 0; const auto& [key, kernel] : kernels) {
    const auto& [variant, dispatch] = kernel;
    SCOPED_TRACE(variant);
    const std::string report = Assemble(
        dispatch, dispatch.ptx_target, absl::StrCat(GetParam().first, index++));
    EXPECT_THAT(report, HasSubstr("registers"));
    // The assembler would wait after each wgmma.
    EXPECT_THAT(report, Not(HasSubstr("serialized")));
    if (!key.starts_with("persistent")) continue;
    EXPECT_THAT(report, Not(HasSubstr("setmaxnreg")));  // That it is ignored.
    // The loads of a residual, all in flight together, may spill a few words.
    if (spec.residual) continue;
    EXPECT_THAT(report, HasSubstr(" 0 bytes spill stores"));
  }
}

Spec Dense(DataType type, int64_t in_channels, bool fast_math = false) {
  return {.in_channels = in_channels,
          .out_channels = 256,
          .type = type,
          .fast_math = fast_math};
}

INSTANTIATE_TEST_SUITE_P(
    All, Ptx,
    ::testing::Values(
        std::pair{"float32", Dense(DataType::kFloat32, 64)},
        std::pair{"tf32", Dense(DataType::kFloat32, 64, true)},
        std::pair{"float16", Dense(DataType::kFloat16, 64)},
        std::pair{"float16_long", Dense(DataType::kFloat16, 1024)},
        std::pair{"int8", Dense(DataType::kInt8, 128)},
        std::pair{"uint8_residual", Dense(DataType::kUint8, 64)},
        std::pair{"int8_short", Dense(DataType::kInt8, 16)},
        std::pair{"volume", Spec{.rank = 3,
                                 .in_channels = 32,
                                 .out_channels = 32,
                                 .type = DataType::kFloat16}},
        std::pair{"bundle", Spec{.groups = 8,
                                 .in_channels = 8,
                                 .out_channels = 8,
                                 .type = DataType::kFloat16}},
        std::pair{"float32_bundle",
                  Spec{.groups = 8, .in_channels = 16, .out_channels = 16}}),
    [](const auto& test) { return test.param.first; });

// The rows of bench/layers.csv, in NHWC.
std::vector<Problem> BenchmarkLayers(DataType type, int64_t batch) {
  std::vector<Problem> problems;
  const std::string table = ReadFile("bench/layers.csv").value();
  for (const std::string_view line :
       absl::StrSplit(table, '\n', absl::SkipEmpty())) {
    const std::vector<std::string> fields = absl::StrSplit(line, ',');
    if (fields[0] == "name") continue;
    const auto number = [&](int column) { return std::stol(fields[column]); };
    const bool same = fields[9] == "same";
    const Dims pad = {0, same ? 0 : number(9), same ? 0 : number(9)};
    // The example has one sample, so that its data is quick to make.
    problems.push_back(Example({.groups = number(11),
                                .in_channels = number(2) / number(11),
                                .out_channels = number(5) / number(11),
                                .input = {1, number(3), number(4)},
                                .filter = {1, number(6), number(7)},
                                .stride = {1, number(8), number(8)},
                                .dilation = {1, number(10), number(10)},
                                .before = pad,
                                .after = pad,
                                .same = same,
                                .layout = Layout::kNhwc,
                                .type = type,
                                .symmetric = true})
                           .problem());
    problems.back().batch = batch;
  }
  return problems;
}

struct Gpu {
  int compute_capability;
  int compute_units;
};

using OtherGpus = ::testing::TestWithParam<Gpu>;

TEST_P(OtherGpus, TheBenchmarkLayersGetPlansThatFit) {
  constexpr int kLocalBytes = 48 << 10;
  const auto [capability, units] = GetParam();
  const DeviceInfo gpu = {.is_gpu = true,
                          .ptx_target = capability,
                          .limits = {.group_size = 1024,
                                     .group_count = 1 << 30,
                                     .local_bytes = kLocalBytes,
                                     .bindings = 16,
                                     .binding_bytes = 1 << 30},
                          .speed = {units, 2e5 * units, 8e3 * units, 8}};
  static const auto& problems =
      *new std::vector{BenchmarkLayers(DataType::kFloat16, 1),
                       BenchmarkLayers(DataType::kFloat16, 32),
                       BenchmarkLayers(DataType::kFloat32, 1),
                       BenchmarkLayers(DataType::kFloat32, 32),
                       BenchmarkLayers(DataType::kInt8, 32)};
  std::map<std::string, Dispatch> chosen;
  for (const std::vector<Problem>& layers : problems) {
    ASSERT_EQ(layers.size(), 24);
    for (const Problem& problem : layers) {
      const Plan best =
          Planner(AllAlgorithms(), gpu).Rank(problem, "").value().plans[0];
      for (const Dispatch* dispatch : DispatchesOf(best)) {
        EXPECT_LT(dispatch->local_bytes(), kLocalBytes) << best.variant;
        if (dispatch->ptx_target > 0)
          chosen.emplace(KernelKey(*dispatch), *dispatch);
      }
      // 3x3, 64 to 64 channels. Turing's tensor cores lack the instructions.
      if (&problem == &layers[1] && problem.type != DataType::kFloat32) {
        EXPECT_EQ(best.variant.starts_with("mma"), capability >= 80)
            << best.variant;
      }
    }
  }
  for (int index = 0; const auto& [key, dispatch] : chosen) {
    const std::string report = Assemble(
        dispatch, capability, absl::StrCat("sm_", capability, "_", index++));
    std::smatch used;
    ASSERT_TRUE(std::regex_search(
        report, used,
        std::regex(R"(Used (\d+) registers(?:.* (\d+) bytes smem)?)")))
        << report;
    EXPECT_LE(std::stoi(used[1]) * dispatch.group_size, 65536) << key;
    // The driver's compiler adds 16 bytes, which Clang does not.
    EXPECT_LE(std::stoi("0" + used[2].str()) + 16, kLocalBytes) << key;
  }
}

TEST(StemsAndSmallLayers, RankHighAndSpillNothing) {
  for (const auto& [channels, side, variant] :
       {std::tuple{3, 224, "stem"}, {256, 14, "small 32x16"}}) {
    const Example example({.in_channels = channels,
                           .out_channels = 256,
                           .input = {1, side, side},
                           .filter = {1, 3, 3},
                           .same = true,
                           .layout = Layout::kNhwc,
                           .type = DataType::kFloat16,
                           .residual = channels > 3});
    const std::vector<Plan> plans = Planner(AllAlgorithms(), HopperInfo())
                                        .Rank(example.problem(), "gemm")
                                        .value()
                                        .plans;
    const auto plan = std::ranges::find_if(
        plans, [&](const Plan& p) { return p.variant.starts_with(variant); });
    ASSERT_LT(plan - plans.begin(), 4) << variant;
    EXPECT_THAT(Assemble(std::get<Dispatch>(plan->steps.back()), 90,
                         absl::StrCat("small", channels)),
                HasSubstr(" 0 bytes stack frame, 0 bytes spill stores"));
  }
}

TEST(Attention, TakesTensorCoresAndSpillsNothing) {
  for (const auto& [head, biased] : {std::pair{16, true},
                                     {64, false},
                                     {36, false},
                                     {80, true},
                                     {512, false}}) {
    const View half{.type = DataType::kFloat16};
    const Workload workload =
        AttentionProblem{.from = std::vector(biased ? 4 : 3, half),
                         .to = half,
                         .depth = head,
                         .width = head}
            .sample()
            .workload;
    const std::vector<Plan> plans =
        Planner(AllAlgorithms(), HopperInfo()).Rank(workload, "").value().plans;
    EXPECT_THAT(plans[0].variant, ::testing::HasSubstr("mma")) << head;
    for (const char* kind : {"mma", "wgmma"}) {
      const auto best = std::ranges::find_if(plans, [&](const Plan& plan) {
        return plan.variant.starts_with(kind);
      });
      ASSERT_TRUE(best != plans.end()) << kind << head;
      const std::string report = Assemble(std::get<Dispatch>(best->steps[0]),
                                          90, absl::StrCat(kind, head));
      EXPECT_THAT(report, ::testing::HasSubstr(
                              " 0 bytes stack frame, 0 bytes spill stores"))
          << best->variant << head;
      EXPECT_THAT(report, ::testing::Not(::testing::HasSubstr("serialized")));
    }
  }
}

TEST(MatMul, TakesTensorCoresAndSpillsNothing) {
  const Workload workload =
      MatMulProblem{.to = {.type = DataType::kFloat16}}.sample().workload;
  const Plan best = Planner(AllAlgorithms(), HopperInfo())
                        .Rank(workload, "")
                        .value()
                        .plans[0];
  ASSERT_THAT(best.variant, ::testing::StartsWith("mma"));
  EXPECT_THAT(Assemble(std::get<Dispatch>(best.steps[0]), 80, "matmul"),
              HasSubstr(" 0 bytes stack frame, 0 bytes spill stores"));
}

// T4, A100, RTX 3090, RTX 4090 and RTX 5090.
INSTANTIATE_TEST_SUITE_P(All, OtherGpus,
                         ::testing::Values(Gpu{75, 40}, Gpu{80, 108},
                                           Gpu{86, 82}, Gpu{89, 128},
                                           Gpu{120, 170}),
                         [](const auto& test) {
                           return absl::StrCat("sm_",
                                               test.param.compute_capability);
                         });

}  // namespace
}  // namespace convd::testing
