// One kernel launch, as data: source files, named parameters, buffers, a grid.
#ifndef CONVD_ENGINE_PLAN_DISPATCH_H_
#define CONVD_ENGINE_PLAN_DISPATCH_H_

#include <cstdint>
#include <string_view>
#include <vector>

namespace convd {

inline int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

using BufferId = int;  // An index into Program::buffers.

// The kernel sees a macro of this name, whether or not the value is fixed.
struct Parameter {
  enum class Kind : uint8_t {
    kInt,
    kFloat,    // `value` holds its bits.
    kDivisor,  // An int that also defines BY_name, for Divide(n, BY_name).
  };
  std::string_view name;
  int64_t value = 0;
  Kind kind = Kind::kInt;
  bool fixed = false;  // Compiled in, so usable in #if and as an array size.

  bool operator==(const Parameter&) const = default;
};

// The kernel sees an array of uint, uvec2 or uvec4, by `words`.
struct Binding {
  std::string_view name;
  BufferId buffer = 0;
  int words = 1;
  bool writes = false;

  bool operator==(const Binding&) const = default;
};

// Shared by a work group: an array of float, vec2 or vec4, by `words`, or else
// of uint. With `is_double` it has four words, and is of double2.
struct LocalArray {
  std::string_view name;
  int64_t count = 0;
  int words = 1;
  bool is_uint = false;
  bool is_double = false;

  bool operator==(const LocalArray&) const = default;
};

// A kernel that defines this parameter as 0 gets 1 once it is specialized.
inline constexpr std::string_view kSpecializedFlag = "SPECIAL";

// Names and files must be string literals. That also keeps users' text out of
// kernel source.
struct Dispatch {
  // Under shaders/, concatenated. The last defines Main and names the step.
  std::vector<std::string_view> files;
  int group_size = 64;
  int64_t groups = 1;
  int64_t first_group = 0;  // Added to GROUP_ID when a grid is sliced.
  int64_t grain = 1;        // A slice holds a multiple of this many groups.
  // Its groups start from the last, since the step before it ended there. That
  // changes no result.
  bool backwards = false;
  std::vector<Parameter> parameters;
  std::vector<Binding> bindings;
  std::vector<LocalArray> locals;

  int ptx_target = 0;  // The least DeviceInfo::ptx_target that can run it.
  int registers = 0;   // That a work item cannot do without, if they are many.
  // An upper bound for one work item, over all loops, with none unrolled.
  int64_t loop_iterations = 0;
  double estimated_us = 0;  // Launch included.
  // For a step behind a guard flag: its time with every flag raised.
  double guarded_us = 0;
  bool sets_flags = false;  // It decides what the guarded steps do.

  Dispatch& Define(std::string_view name, int64_t value);
  Dispatch& Int(std::string_view name, int64_t value);
  Dispatch& Float(std::string_view name, float value);
  Dispatch& Divisor(std::string_view name, int64_t value);
  Dispatch& Read(std::string_view name, BufferId buffer, int words = 1);
  Dispatch& Write(std::string_view name, BufferId buffer, int words = 1);
  Dispatch& Local(std::string_view name, int64_t count, int words = 1);
  Dispatch& LocalUints(std::string_view name, int64_t count);

  // Fixes every integer: a faster kernel, for this one shape.
  void Specialize();

  std::string_view name() const;
  int64_t local_bytes() const;
  // What is passed at launch: first_group, or minus the last group if it runs
  // backwards, then each parameter that is not fixed. A divisor takes three
  // words: value, multiplier, shift.
  std::vector<int32_t> Arguments() const;

  bool operator==(const Dispatch&) const = default;
};

// n / divisor == (high32(n * multiplier) + n) >> shift, for 0 <= n < 2^31.
struct Reciprocal {
  int32_t multiplier = 0;
  int32_t shift = 0;
};
Reciprocal ReciprocalOf(int64_t divisor);

}  // namespace convd

#endif  // CONVD_ENGINE_PLAN_DISPATCH_H_
