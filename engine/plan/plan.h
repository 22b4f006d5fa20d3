// A plan: symbolic buffers and the steps that use them. It holds no handles,
// so it can be built, printed and tested without a device.
#ifndef CONVD_ENGINE_PLAN_PLAN_H_
#define CONVD_ENGINE_PLAN_PLAN_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "common/layer.h"
#include "engine/plan/dispatch.h"

namespace convd {

enum class Role : uint8_t {
  kInput,     // `index` says which.
  kOutput,    // The same.
  kConstant,  // Of node `index`, in `slot`. Only preparations read constants.
  kPrepared,  // What Plan::preparations[index] wrote.
  kScratch,   // Undefined until a step writes it. An empty one binds as null.
  kCounters,  // Words that are zero before each step, and that it leaves zero.
};

// The runtime rounds every buffer up to a whole number of 16-byte vectors.
struct Buffer {
  Role role = Role::kScratch;
  int64_t bytes = 0;
  int index = 0;
  Slot slot = Slot::kWeights;

  bool operator==(const Buffer&) const = default;
};

// Moves a box of bytes between buffers of any size. All units are bytes.
struct Copy {
  struct Axis {
    int64_t count = 1;
    int64_t from_stride = 0;
    int64_t to_stride = 0;

    bool operator==(const Axis&) const = default;
  };
  BufferId from = 0;
  BufferId to = 0;
  int64_t from_offset = 0;
  int64_t to_offset = 0;
  int64_t run = 0;         // Contiguous on both sides.
  std::vector<Axis> axes;  // That repeat the run, innermost first.
  double estimated_us = 0;

  bool operator==(const Copy&) const = default;
};

using Step = std::variant<Dispatch, Copy>;

double EstimatedUs(const Step& step);
std::string_view NameOf(const Step& step);
std::vector<BufferId> BuffersOf(const Step& step);
// Replaces each id b with ids[b].
void RenumberBuffers(Step& step, const std::vector<BufferId>& ids);

// Steps run in order, each seeing all that those before it wrote.
struct Program {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;

  BufferId Add(const Buffer& buffer);
  BufferId AddScratch(int64_t bytes) { return Add({Role::kScratch, bytes}); }
  int64_t BytesOf(Role role) const;
  double estimated_us() const;

  bool operator==(const Program&) const = default;
};

// In the plan of one region. A preparation has its one output at kOutputBuffer
// too, after its weights.
inline constexpr BufferId kInputBuffer = 0;
inline constexpr BufferId kOutputBuffer = 1;
inline constexpr BufferId kResidualBuffer = 2;  // If the problem has one.
// Any further inputs follow the output.
constexpr BufferId InputBuffer(size_t index) {
  return index == 0 ? kInputBuffer
                    : static_cast<BufferId>(index) + kOutputBuffer;
}

struct Plan : Program {
  std::string algorithm;
  std::string variant;  // With the algorithm, identifies it for its problem.
  // Each runs once and turns constants into one cached buffer.
  std::vector<Program> preparations;
  // Its kernels and preparations also serve every other input shape.
  bool universal = false;
  // Its arithmetic over the peak rate of the units that do it.
  double arithmetic_us = 0;

  // Equal preparations share one buffer.
  BufferId AddPrepared(Program preparation);
  // Appends the plan of one region, to read `input` and write `output`.
  // `more` stand for its inputs from index 1 on, such as a residual.
  void Splice(const Plan& region, BufferId input, BufferId output,
              const std::vector<BufferId>& more = {});
  // Points the preparations of a layer's plan at its node.
  void UseConstantsOf(int node);
  // Compiles its steps for this one shape. Those that set or obey guard flags
  // stay generic, since only a small problem can afford to put them to the
  // test.
  void Specialize();
};

// Every launch of the plan's steps and preparations.
std::vector<const Dispatch*> DispatchesOf(const Plan& plan);

// Text that says all that a program does, but for the kernels' source.
std::string ToString(const Program& program);
// A summary for people: buffers and steps, without parameters.
std::string Describe(const Plan& plan);

}  // namespace convd

#endif  // CONVD_ENGINE_PLAN_PLAN_H_
