// Megakernels can be planned, linked and assembled anywhere, but only a Hopper
// GPU runs them.
#include "engine/megakernel/megakernel.h"

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "engine/megakernel/link.h"
#include "engine/megakernel/ptx_block.h"
#include "engine/runtime/joiner.h"
#include "gmock/gmock.h"
#include "tests/engine/support/dice.h"
#include "tests/engine/support/hopper.h"
#include "tests/engine/support/ptx.h"
#include "tests/engine/support/rig.h"

namespace convd::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

struct Joined {
  Program program;
  ScratchLayout scratch;
  std::vector<Megakernel> kernels;

  Joined(Program steps, const std::vector<bool>& wanted)
      : program(std::move(steps)) {
    const BufferId counters = program.Add({Role::kCounters, kCounterBytes});
    scratch = LayOutScratch(program, 1);
    kernels = JoinSteps(program, scratch, wanted, counters, HopperInfo());
  }
  explicit Joined(const Program& steps)
      : Joined(steps, std::vector(steps.steps.size(), true)) {}

  const Dispatch& StepAt(int index) const {
    return std::get<Dispatch>(program.steps[index]);
  }

  // Equal for buffers that share memory.
  int MemoryOf(BufferId id) const {
    if (program.buffers[id].role == Role::kCounters) return -1;
    return scratch.block_of[id] >= 0 ? -2 - scratch.block_of[id] : id;
  }

  bool Conflict(int first, int second) const {
    for (const Binding& a : StepAt(first).bindings) {
      for (const Binding& b : StepAt(second).bindings) {
        if (MemoryOf(a.buffer) == MemoryOf(b.buffer) && (a.writes || b.writes))
          return true;
      }
    }
    return false;
  }
};

// Each step reads one or two recent results.
Program RandomProgram(Dice& dice) {
  Program program;
  std::vector<BufferId> results = {program.Add({Role::kInput, 64})};
  for (int64_t left = dice.In(2, 300); left > 0; --left) {
    Dispatch step{.group_size = 32 * static_cast<int>(dice.In(1, 16)),
                  .groups = dice.In(1, 2000)};
    for (int64_t reads = dice.In(1, 2); reads > 0; --reads) {
      const int64_t last = std::ssize(results) - 1;
      step.Read("src", results[dice.In(std::max(last - 4, 0L), last)]);
    }
    if (dice.OneIn(4))
      step.Write("counters", program.Add({Role::kCounters, 16}));
    step.Read("weights", program.Add({Role::kPrepared, 64}))
        .Write("dst",
               results.emplace_back(program.AddScratch(16 * dice.In(1, 8))))
        .Local("tile", dice.In(0, 50'000));
    program.steps.emplace_back(std::move(step));
  }
  return program;
}

void ExpectSound(const Joined& joined, const Megakernel& kernel) {
  std::set<int> memories;
  for (const BufferId id : kernel.buffers)
    EXPECT_TRUE(memories.insert(joined.MemoryOf(id)).second);
  int tickets = 0;
  for (int step = kernel.first_step; step < kernel.end_step(); ++step) {
    const Megakernel::Member& member = kernel.members[step - kernel.first_step];
    const Dispatch& dispatch = joined.StepAt(step);
    EXPECT_EQ(member.first_ticket, tickets);
    EXPECT_LE(member.due, tickets);  // It waits for no later ticket.
    tickets += member.tickets;
    EXPECT_GE(member.teams, 1);
    EXPECT_LE(member.teams * dispatch.group_size, Megakernel::kGroupSize);
    EXPECT_LE(member.teams * TeamBytes(dispatch), kernel.local_bytes);
    for (size_t i = 0; i < dispatch.bindings.size(); ++i) {
      EXPECT_EQ(joined.MemoryOf(kernel.buffers[member.arguments[i]]),
                joined.MemoryOf(dispatch.bindings[i].buffer));
    }
    for (int before = kernel.first_step; before < step; ++before) {
      const auto& earlier = kernel.members[before - kernel.first_step];
      // Otherwise later tickets could be counted in the place of earlier ones.
      EXPECT_LE(earlier.due, member.due);
      if (!joined.Conflict(before, step)) continue;
      EXPECT_GE(member.due, earlier.first_ticket + earlier.tickets);
    }
  }
}

TEST(JoinSteps, MakesEachStepWaitForAllThatItConflictsWith) {
  int side_by_side = 0;
  for (uint64_t seed = 0; seed < 50; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const Program program = RandomProgram(dice);
    std::vector<bool> wanted;
    while (wanted.size() < program.steps.size())
      wanted.push_back(seed % 2 == 0 || !dice.OneIn(10));
    const Joined joined(program, wanted);
    int end = 0;
    for (const Megakernel& kernel : joined.kernels) {
      EXPECT_GE(kernel.first_step, end);
      end = kernel.end_step();
      for (int step = kernel.first_step; step < end; ++step)
        EXPECT_TRUE(wanted[step]);
      ExpectSound(joined, kernel);
      for (const Megakernel::Member& member : kernel.members)
        side_by_side += member.due < member.first_ticket ? 1 : 0;
    }
  }
  EXPECT_GT(side_by_side, 100);
}

TEST(JoinSteps, KeepsALaunchWithinASlice) {
  Program program;
  const BufferId buffer = program.AddScratch(16);
  program.steps.assign(
      10, Dispatch{.estimated_us = kSliceUs / 4}.Write("dst", buffer));
  const Joined joined(program);
  ASSERT_EQ(joined.kernels.size(), 3);
  for (const Megakernel& kernel : joined.kernels)
    EXPECT_LE(kernel.estimated_us, kSliceUs);
}

TEST(JoinSteps, SharesBodiesAndStartsAnotherKernelWhenThereAreMany) {
  const auto kernels_with = [](int kinds) {
    Program program;
    const BufferId buffer = program.AddScratch(16);
    for (int step = 0; step < 120; ++step) {
      program.steps.emplace_back(
          Dispatch().Write("dst", buffer).Int("KIND", step % kinds));
    }
    return Joined(program).kernels;
  };
  const std::vector<Megakernel> alike = kernels_with(7);
  ASSERT_EQ(alike.size(), 1);
  for (int step = 0; step < 120; ++step)
    EXPECT_EQ(alike[0].members[step].body, step % 7);
  const std::vector<Megakernel> unlike = kernels_with(120);
  ASSERT_GT(unlike.size(), 1);
  EXPECT_EQ(unlike[1].members[0].body, 0);
  EXPECT_EQ(unlike.back().end_step(), 120);
}

std::string KernelWith(std::string_view body) {
  return absl::StrCat(".version 8.3\n.entry entry(\n)\n{\n", body, "\n}\n");
}

TEST(AsBlock, ReplacesWhatALaunchWouldGive) {
  Dispatch dispatch{.group_size = 128};
  dispatch.Read("src", 0).Int("COUNT", 77);
  const auto block = AsBlock(KernelWith(R"(
      ld.param.u64 %rd1, [entry_param_0];
      mov.b64 %rd2, entry_param_1;
      ld.param.u32 %r1, [%rd2+4];
      mov.u32 %r2, %tid.x;
      ld.global.nc.u32 %r3, [%rd1];
      bar.sync 0;
      ret;)"),
                             dispatch, 2);
  ASSERT_TRUE(block.ok()) << block.status();
  EXPECT_TRUE(block->text.starts_with("$AWAIT"));
  for (const char* part : {"%rd1, %buffer0;", "%argument, 77;", "%r2, %item;",
                           "ld.global.u32", "%barrier, 128;", "bra team_done;"})
    EXPECT_THAT(block->text, HasSubstr(part));
}

TEST(AsBlock, RefusesWhatItCannotReplace) {
  for (const char* line :
       {"exit;", "mov.u32 %r1, %ntid.x;", "barrier.sync 0;", "@%p1 bar.sync 0;",
        "bar.sync 1, 32;", "bar.arrive 1, 32;", "ld.param.u32 %r1, [%rd9+4];",
        "ld.param.u32 %r1, [entry_param_0+400];", "call.uni helper;",
        ".shared .align 4 .b8 more[4];"}) {
    EXPECT_EQ(AsBlock(KernelWith(line), {}, 2).status().code(),
              absl::StatusCode::kUnimplemented)
        << line;
  }
}

Spec Layer(DataType type, int64_t side, int64_t filter) {
  return {.in_channels = 256,
          .out_channels = 96,
          .input = {1, side, side},
          .filter = {1, filter, filter},
          .layout = Layout::kNhwc,
          .type = type,
          .residual = true,
          .symmetric = true,
          .activation = {ActivationKind::kRelu}};
}

// The plan's steps, twice over.
Plan Repeated(Plan plan) {
  const std::vector<Step> once = plan.steps;
  plan.steps.insert(plan.steps.end(), once.begin(), once.end());
  return plan;
}

TEST(LinkMegakernel, GivesWhatTheAssemblerTakes) {
  const DeviceInfo hopper = HopperInfo();
  const Ranking ranking =
      Planner(AllAlgorithms(), hopper)
          .Rank(Example(Layer(DataType::kFloat16, 30, 3)).problem(), "gemm")
          .value();
  Plan all = ranking.plans[0];
  all.steps.clear();
  for (const char* kind :
       {"warp groups", "2 warps", "wgmma 128x32", "persistent 192x96"}) {
    const auto plan = std::ranges::find_if(ranking.plans, [&](const Plan& p) {
      return absl::StrContains(p.variant, kind);
    });
    ASSERT_TRUE(plan != ranking.plans.end() && CanJoin(*plan, hopper)) << kind;
    all.Splice(Repeated(*plan), kInputBuffer, kOutputBuffer, {kResidualBuffer});
  }
  EXPECT_TRUE(std::ranges::any_of(ranking.plans, [&](const Plan& plan) {
    return IsPersistent(plan) && !CanJoin(plan, hopper);
  }));
  const Joined joined(all);
  ASSERT_EQ(joined.kernels.size(), 1);
  std::vector<std::string> kernels;
  for (int step = 0; step < std::ssize(all.steps); step += 2)
    kernels.insert(kernels.end(), 2, PtxOf(joined.StepAt(step), "member"));
  const auto ptx = LinkMegakernel(
      joined.kernels[0], joined.program,
      std::vector<std::string_view>(kernels.begin(), kernels.end()));
  ASSERT_TRUE(ptx.ok()) << ptx.status();
  EXPECT_THAT(*ptx, HasSubstr("body3:"));
  EXPECT_THAT(*ptx, Not(HasSubstr("body4:")));
  const std::string report = AssemblerReport(*ptx, 90, true, "megakernel");
  EXPECT_THAT(report, HasSubstr("registers"));
  EXPECT_THAT(report, Not(HasSubstr("serialized")));
}

// Records the size of each launch's groups, and runs nothing.
class LaunchRecorder : public DeviceWrapper {
 public:
  using DeviceWrapper::DeviceWrapper;
  absl::Status Run(const Launch& launch) override {
    sizes.push_back(launch.group_size);
    return absl::OkStatus();
  }
  std::vector<int> sizes;
};

TEST(Task, TakesAMegakernelOnlyForAllOfItsSteps) {
  CompiledProgram compiled;
  for (const int size : {32, 64, 96, 128})
    compiled.program.steps.emplace_back(Dispatch{.group_size = size});
  compiled.kernels.resize(4);
  compiled.arguments.resize(4);
  compiled.megakernels.push_back({{.first_step = 1, .members = {{}, {}}}});
  LaunchRecorder device(OpenTestDevice("opencl"));
  Task task(compiled, {}, {0, 1, 2, 3, 1, 1, 2, 2, 1});
  ASSERT_EQ(task.QueueSlice(device), absl::OkStatus());
  constexpr int kJoined = Megakernel::kGroupSize;
  EXPECT_THAT(device.sizes,
              ::testing::ElementsAre(32, kJoined, 128, 64, kJoined, 96, 64));
}

TEST(Joiner, GivesUpOnlyAfterEnginesHaveEndedInItsAttempts) {
  Rig& rig = Rig::For("opencl");
  TuningTable table(rig.info(), {});
  const Choice choice{.verdict_key = "graph"};
  Joiner joiner(rig.info(), rig.kernels(), table);
  // Attempts that overlap or that return count for nothing.
  int attempts = 0;
  const std::function<absl::Status()> overlapping = [&] {
    return ++attempts < 9 ? joiner.Guard(choice, overlapping)
                          : absl::ResourceExhaustedError("no memory");
  };
  EXPECT_TRUE(absl::IsResourceExhausted(joiner.Guard(choice, overlapping)));
  EXPECT_FALSE(table.Find(choice.verdict_key).has_value());

  // Each of these engines starts before the last one's attempt has returned.
  attempts = 0;
  const std::function<absl::Status()> next_engine = [&] {
    ++attempts;
    return Joiner(rig.info(), rig.kernels(), table).Guard(choice, next_engine);
  };
  EXPECT_TRUE(absl::IsAborted(joiner.Guard(choice, next_engine)));
  EXPECT_EQ(attempts, 3);
  EXPECT_EQ(table.Find(choice.verdict_key).value_or(Winner()).algorithm,
            kLaunchesWon);
}

TEST(Joiner, TriesLightMegakernelsOnlyIfHeavyStepsSlowedDown) {
  struct Race {
    int registers;
    std::vector<double> us;  // Separate, joined, and joined lightly.
    Goal goal;
    std::string_view verdict;
  };
  Rig& rig = Rig::For("opencl");
  // The steps took 100 us by themselves.
  for (const Race& race : std::vector<Race>{
           {120, {200, 110}, Goal::kJoined, kMegakernelsWon},
           {120, {112, 110}, Goal::kSeparate, kLaunchesWon},
           {64, {200, 150}, Goal::kJoined, kMegakernelsWon},
           {120, {200, 150, 160}, Goal::kJoined, kMegakernelsWon},
           {120, {200, 300, 160}, Goal::kJoinedLightly, kLightMegakernelsWon},
           {120, {200, 300, 250}, Goal::kSeparate, kLaunchesWon}}) {
    Choice choice{.verdict_key = "graph"};
    RegionChoice& region = choice.regions.emplace_back();
    region.plan.steps.emplace_back(Dispatch{.registers = race.registers});
    region.measured_us = 100;
    region.joined = true;
    const auto executable = std::make_shared<Executable>();
    executable->megakernels.emplace_back();
    TuningTable table(rig.info(), {});
    size_t timed = 0;
    const auto goal =
        Joiner(rig.info(), rig.kernels(), table)
            .Contest(
                choice, executable,
                [&](Goal) { return Joiner::Built{choice, executable}; },
                [&](const auto&) { return race.us.at(timed++); });
    EXPECT_EQ(goal.value(), race.goal);
    EXPECT_EQ(timed, race.us.size());
    EXPECT_EQ(table.Find("graph").value_or(Winner()).algorithm, race.verdict);
  }
}

using Megakernels = ::testing::TestWithParam<Spec>;

TEST_P(Megakernels, AreOfferedAndOnHopperGiveTheBitsOfLaunches) {
  Rig& rig = Rig::For("opencl");
  const bool runs = CanJoin({}, rig.info());
  const DeviceInfo device = runs ? rig.info() : HopperInfo();
  const Example example(GetParam());
  std::vector<Plan> plans = Planner(AllAlgorithms(), device)
                                .Rank(example.problem(), "")
                                .value()
                                .plans;
  std::erase_if(plans,
                [&](const Plan& plan) { return !CanJoin(plan, device); });
  ASSERT_GT(plans.size(), 3);
  if (!runs) return;
  std::set<std::string> algorithms;
  for (size_t index = 0; index < plans.size(); ++index) {
    if (!algorithms.insert(plans[index].algorithm).second && index >= 12)
      continue;
    Plan plan = Repeated(plans[index]);
    if (index % 2 == 0) plan.Specialize();
    SCOPED_TRACE(plan.algorithm + " " + plan.variant);
    const auto joined = rig.Run(example, plan, true);
    ASSERT_TRUE(joined.ok()) << joined.status();
    EXPECT_TRUE(example.Accepts(*joined));
    EXPECT_TRUE(joined == rig.Run(example, plan));
  }
}

Spec Depthwise() {
  Spec spec = Layer(DataType::kFloat16, 61, 3);
  spec.groups = 96;
  spec.in_channels = spec.out_channels = 1;
  return spec;
}

INSTANTIATE_TEST_SUITE_P(All, Megakernels,
                         ::testing::Values(Layer(DataType::kFloat16, 13, 3),
                                           Layer(DataType::kFloat16, 13, 1),
                                           Layer(DataType::kFloat16, 101, 1),
                                           Layer(DataType::kFloat32, 13, 3),
                                           Layer(DataType::kFloat32, 21, 1),
                                           Layer(DataType::kInt8, 13, 3),
                                           Layer(DataType::kUint8, 21, 1),
                                           Depthwise()));

}  // namespace
}  // namespace convd::testing
