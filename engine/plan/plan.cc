#include "engine/plan/plan.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace convd {
namespace {

constexpr std::array<std::string_view, 6> kRoleNames = {
    "input", "output", "constant", "prepared", "scratch", "counters"};

// Calls `visit` with a reference to each buffer id in a step.
template <typename StepType, typename Visit>
void ForEachId(StepType& step, Visit visit) {
  if (auto* dispatch = std::get_if<Dispatch>(&step)) {
    for (auto& binding : dispatch->bindings) visit(binding.buffer);
  } else {
    visit(std::get<Copy>(step).from);
    visit(std::get<Copy>(step).to);
  }
}

void AppendDetails(const Dispatch& dispatch, std::string& text) {
  absl::StrAppend(&text, " first_group=", dispatch.first_group,
                  dispatch.backwards ? " backwards" : "");
  for (const Parameter& parameter : dispatch.parameters) {
    absl::StrAppend(&text, " ", parameter.name, "=", parameter.value);
  }
}

void AppendDetails(const Copy& copy, std::string& text) {
  absl::StrAppend(&text, " ", copy.from_offset, ">", copy.to_offset, " run ",
                  copy.run);
  for (const Copy::Axis& axis : copy.axes) {
    absl::StrAppend(&text, " ", axis.count, "*", axis.from_stride, ">",
                    axis.to_stride);
  }
}

std::string Print(const Program& program, bool details) {
  std::string text;
  for (size_t id = 0; id < program.buffers.size(); ++id) {
    const Buffer& buffer = program.buffers[id];
    absl::StrAppendFormat(&text, "  b%d: %s, %d bytes\n", id,
                          kRoleNames[static_cast<int>(buffer.role)],
                          buffer.bytes);
  }
  for (const Step& step : program.steps) {
    absl::StrAppend(&text, "  ", NameOf(step), "(b",
                    absl::StrJoin(BuffersOf(step), ", b"), ")");
    if (const auto* dispatch = std::get_if<Dispatch>(&step)) {
      absl::StrAppend(&text, ", ", dispatch->groups, " groups of ",
                      dispatch->group_size,
                      dispatch->guarded_us > 0 ? ", if flagged" : "");
    }
    if (details) {
      std::visit([&](const auto& s) { AppendDetails(s, text); }, step);
    }
    text += '\n';
  }
  return text;
}

}  // namespace

double EstimatedUs(const Step& step) {
  return std::visit([](const auto& s) { return s.estimated_us; }, step);
}

std::string_view NameOf(const Step& step) {
  const auto* dispatch = std::get_if<Dispatch>(&step);
  return dispatch != nullptr ? dispatch->name() : "copy";
}

std::vector<BufferId> BuffersOf(const Step& step) {
  std::vector<BufferId> ids;
  ForEachId(step, [&](BufferId id) { ids.push_back(id); });
  return ids;
}

void RenumberBuffers(Step& step, const std::vector<BufferId>& ids) {
  ForEachId(step, [&](BufferId& id) { id = ids[id]; });
}

BufferId Program::Add(const Buffer& buffer) {
  buffers.push_back(buffer);
  return static_cast<BufferId>(buffers.size()) - 1;
}

int64_t Program::BytesOf(Role role) const {
  int64_t bytes = 0;
  for (const Buffer& buffer : buffers) {
    if (buffer.role == role) bytes += buffer.bytes;
  }
  return bytes;
}

double Program::estimated_us() const {
  double us = 0;
  for (const Step& step : steps) us += EstimatedUs(step);
  return us;
}

BufferId Plan::AddPrepared(Program preparation) {
  const auto known = std::ranges::find(preparations, preparation);
  const Buffer buffer = {Role::kPrepared,
                         preparation.buffers[kOutputBuffer].bytes,
                         static_cast<int>(known - preparations.begin())};
  if (known != preparations.end()) {
    return static_cast<BufferId>(std::ranges::find(buffers, buffer) -
                                 buffers.begin());
  }
  preparations.push_back(std::move(preparation));
  return Add(buffer);
}

void Plan::Splice(const Plan& region, BufferId input, BufferId output,
                  const std::vector<BufferId>& more) {
  std::vector<BufferId> ids = {input, output};
  for (size_t id = ids.size(); id < region.buffers.size(); ++id) {
    const Buffer& buffer = region.buffers[id];
    if (buffer.role == Role::kPrepared) {
      ids.push_back(AddPrepared(region.preparations[buffer.index]));
    } else if (buffer.role == Role::kInput &&
               buffer.index <= std::ssize(more)) {
      ids.push_back(more[buffer.index - 1]);
    } else {
      ids.push_back(Add(buffer));
    }
  }
  for (const Step& step : region.steps) {
    RenumberBuffers(steps.emplace_back(step), ids);
  }
  arithmetic_us += region.arithmetic_us;
}

void Plan::UseConstantsOf(int node) {
  for (Program& preparation : preparations) {
    for (Buffer& buffer : preparation.buffers) {
      if (buffer.role == Role::kConstant) buffer.index = node;
    }
  }
}

void Plan::Specialize() {
  for (Step& step : steps) {
    auto* dispatch = std::get_if<Dispatch>(&step);
    if (dispatch != nullptr && dispatch->guarded_us == 0 &&
        !dispatch->sets_flags)
      dispatch->Specialize();
  }
  universal = false;
}

std::vector<const Dispatch*> DispatchesOf(const Plan& plan) {
  std::vector<const Dispatch*> dispatches;
  const auto add = [&](const Program& program) {
    for (const Step& step : program.steps) {
      if (const auto* dispatch = std::get_if<Dispatch>(&step)) {
        dispatches.push_back(dispatch);
      }
    }
  };
  add(plan);
  std::ranges::for_each(plan.preparations, add);
  return dispatches;
}

std::string ToString(const Program& program) { return Print(program, true); }

std::string Describe(const Plan& plan) {
  std::string text;
  for (const Program& preparation : plan.preparations) {
    absl::StrAppend(&text, "prepare once:\n", Print(preparation, false));
  }
  return absl::StrCat(text, "run:\n", Print(plan, false));
}

}  // namespace convd
