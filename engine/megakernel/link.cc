#include "engine/megakernel/link.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/status_macros.h"
#include "engine/megakernel/ptx_block.h"
#include "engine/source/source.h"

namespace convd {
namespace {

using Values = std::vector<std::pair<std::string_view, std::string>>;

// A step's weights are fetched into the L2 cache this many steps earlier.
constexpr int kPrefetchedAhead = 2;
constexpr int64_t kMaxPrefetchedBytes = 64 << 10;  // By one ticket.

std::string Text(int64_t number) { return absl::StrCat(number); }

// A file of shaders/megakernel/, with its $NAMES replaced.
std::string Filled(std::string_view name, const Values& values) {
  return absl::StrReplaceAll(
      ShaderText(absl::StrCat("megakernel/", name, ".ptx")), values);
}

class Linker {
 public:
  Linker(const Megakernel& kernel, const Program& program)
      : kernel_(kernel), program_(program) {}

  absl::Status AddMember(int index, std::string_view ptx) {
    const Megakernel::Member& member = kernel_.members[index];
    if (member.body == body_count_) RETURN_IF_ERROR(AddBody(index, ptx));
    std::string bindings;
    for (int binding = 0; const int argument : member.arguments) {
      absl::StrAppend(
          &bindings, argument < 0 ? "mov" : "ld.param", ".u64 %buffer",
          binding++, ", ",
          argument < 0 ? "0" : absl::StrCat("[buffer", argument, "]"), ";\n");
    }
    absl::StrAppend(&labels_, index == 0 ? "" : ", ", "member", index);
    members_ += Filled(
        "member", {{"$THIS", Text(index)},
                   {"$NEXT", Text(index + 1)},
                   {"$FIRST_TICKET", Text(member.first_ticket)},
                   {"$END_TICKET", Text(member.first_ticket + member.tickets)},
                   {"$DUE", Text(member.due)},
                   {"$BINDINGS", bindings},
                   {"$PREFETCHES", Prefetches(index)},
                   {"$BODY", Text(member.body)}});
    return absl::OkStatus();
  }

  std::string Module(std::string_view version) const {
    std::string parameters;
    for (size_t index = 0; index < kernel_.buffers.size(); ++index) {
      absl::StrAppend(&parameters, ".param .u64 .ptr .global .align 16 buffer",
                      index, ",\n");
    }
    const std::string text =
        Filled("frame", {{"$VERSION", std::string(version)},
                         {"$PARAMETERS", parameters},
                         {"$LABELS", labels_},
                         {"$MEMBERS", members_},
                         {"$END_MEMBER", Text(std::ssize(kernel_.members))},
                         {"$BODIES", bodies_}});
    return absl::StrReplaceAll(
        text, Values{{"$GROUP_SIZE", Text(Megakernel::kGroupSize)},
                     {"$REGISTERS", Text(Megakernel::kRegisters)},
                     {"$LOCAL_BYTES", Text(kernel_.local_bytes)},
                     {"$COUNTERS_AT", Text(Megakernel::kCountersAt)},
                     {"$ALL_TICKETS", Text(kernel_.tickets())},
                     {"$ALL_DRAWS", Text(kernel_.tickets() + kernel_.groups)}});
  }

 private:
  const Dispatch& DispatchOf(int index) const {
    return std::get<Dispatch>(program_.steps[kernel_.first_step + index]);
  }

  absl::Status AddBody(int index, std::string_view ptx) {
    const Dispatch& dispatch = DispatchOf(index);
    const Megakernel::Member& member = kernel_.members[index];
    ASSIGN_OR_RETURN(const PtxBlock block,
                     AsBlock(ptx, dispatch, member.teams));
    const int busy = member.teams * dispatch.group_size;
    const auto flag = [](bool value) { return Text(value ? 1 : 0); };
    const std::string await =
        Filled("await", {{"$MAY_LEAD", flag(busy == Megakernel::kGroupSize)}});
    bodies_ += Filled(
        "body",
        {{"$BODY", Text(member.body)},
         {"$TEAMS", Text(member.teams)},
         {"$TEAM_SIZE", Text(dispatch.group_size)},
         {"$TEAM_BYTES", Text(TeamBytes(dispatch))},
         {"$TICKETS", Text(member.tickets)},
         {"$GROUPS", Text(dispatch.groups)},
         {"$HAS_ROUNDS",
          flag(dispatch.groups > int64_t{member.teams} * member.tickets)},
         {"$HAS_BARRIERS", flag(block.has_barriers)},
         {"$IDLE_AWAIT", Filled("await", {{"$MAY_LEAD", "1"}})},
         {"$BLOCK", absl::StrReplaceAll(block.text,
                                        {{"$AWAIT", await},
                                         {"$IGNORE", Filled("ignore", {})}})}});
    ++body_count_;
    return absl::OkStatus();
  }

  // The tickets of member `index` each fetch a part of a later one's weights.
  std::string Prefetches(int index) const {
    const int later = index + kPrefetchedAhead;
    if (later >= std::ssize(kernel_.members)) return "";
    std::string text;
    for (const int argument : kernel_.members[later].arguments) {
      if (argument < 0) continue;
      const Buffer& buffer = program_.buffers[kernel_.buffers[argument]];
      const int64_t bytes =
          std::min(buffer.bytes / kernel_.members[index].tickets / 16 * 16,
                   kMaxPrefetchedBytes);
      if (buffer.role != Role::kPrepared || bytes == 0) continue;
      text += Filled("prefetch",
                     {{"$ARGUMENT", Text(argument)}, {"$BYTES", Text(bytes)}});
    }
    return text;
  }

  const Megakernel& kernel_;
  const Program& program_;
  int body_count_ = 0;
  std::string labels_;
  std::string members_;
  std::string bodies_;
};

}  // namespace

absl::StatusOr<std::string> LinkMegakernel(
    const Megakernel& kernel, const Program& program,
    std::span<const std::string_view> ptx) {
  Linker linker(kernel, program);
  for (int index = 0; index < std::ssize(kernel.members); ++index)
    RETURN_IF_ERROR(linker.AddMember(index, ptx[index]));
  // One compiler made them all.
  const std::string_view version = ptx[0].substr(ptx[0].find(".version"));
  return linker.Module(version.substr(0, version.find('\n')));
}

}  // namespace convd
