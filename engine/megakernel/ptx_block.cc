#include "engine/megakernel/ptx_block.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/status_macros.h"
#include "engine/megakernel/megakernel.h"

namespace convd {
namespace {

using Words = std::vector<std::string_view>;

// The opcode and the operands of an instruction, or the parts of a declaration.
Words WordsOf(std::string_view line) {
  return absl::StrSplit(line, absl::ByAnyChar(" \t,;[]+"), absl::SkipEmpty());
}

int NumberIn(std::string_view word) {
  int number = -1;
  return absl::SimpleAtoi(word, &number) ? number : -1;
}

absl::Status Unsupported(std::string_view line) {
  return absl::UnimplementedError(
      absl::StrCat("a megakernel cannot have '", line, "'"));
}

class Rewriter {
 public:
  Rewriter(const Dispatch& dispatch, int teams)
      : dispatch_(dispatch), arguments_(dispatch.Arguments()), teams_(teams) {}

  absl::Status Add(std::string_view line) {
    ASSIGN_OR_RETURN(const std::string text, Rewritten(line));
    if (!text.empty()) absl::StrAppend(&block_.text, text, "\n");
    return absl::OkStatus();
  }

  PtxBlock Finish() const {
    PtxBlock block = block_;
    // Other steps of the launch write what this one only reads.
    absl::StrReplaceAll({{"ld.global.nc", "ld.global"},
                         {"%tid.x", "%item"},
                         {"%ctaid.x", "%group"},
                         {"%envreg0", "0"},
                         {"ret;", "bra team_done;"}},
                        &block.text);
    if (!absl::StrContains(block.text, "$AWAIT"))
      block.text.insert(0, "$AWAIT");
    return block;
  }

 private:
  absl::StatusOr<std::string> Rewritten(std::string_view line) {
    static constexpr std::array kForeign = {"%ntid", "%nctaid", "exit;",
                                            "call"};
    if (line == "//await") return "$AWAIT";
    if (line == "//ignore") return "$IGNORE";
    const Words words = WordsOf(line);
    // All work items of a megakernel keep their registers.
    if (words.empty() || line.starts_with("//") ||
        line.starts_with("setmaxnreg"))
      return "";
    const std::string_view opcode = words[0];
    if (opcode == ".shared") return LocalArrayAsRegister(words);
    if (opcode.starts_with("ld.param")) return ParameterLoad(line, words);
    if (opcode == "bar.sync") return Barrier(line, words);
    if (opcode.starts_with("mov.") && words.size() == 3) {
      // The only parameter whose address is taken holds the arguments.
      if (HoldsArguments(words[2])) {
        argument_pointers_.push_back(words[1]);
        return "";
      }
      if (opcode.ends_with("32") && std::ranges::count(arrays_, words[2]) > 0)
        return absl::StrCat("cvt.u32.u64 ", words[1], ", ", words[2], ";");
    }
    // A team that is alone may use the named barriers. Its mbarriers are its
    // own.
    if (absl::StrContains(line, "mbarrier") ||
        (opcode == "bar.arrive" && teams_ == 1)) {
      return std::string(line);
    }
    if (absl::StrContains(line, "bar") && opcode != "bar.warp.sync")
      return Unsupported(line);
    for (const std::string_view foreign : kForeign) {
      if (absl::StrContains(line, foreign)) return Unsupported(line);
    }
    return std::string(line);
  }

  bool HoldsArguments(std::string_view address) const {
    return address == absl::StrCat("entry_param_", dispatch_.bindings.size()) ||
           std::ranges::count(argument_pointers_, address) > 0;
  }

  // From ".shared .align 16 .b8 name[bytes];". The register hides the name.
  absl::StatusOr<std::string> LocalArrayAsRegister(const Words& words) {
    const std::string_view name = words[4];
    const int64_t bytes =
        words.size() > 5 ? NumberIn(words[5]) : NumberIn(words[2]);
    const int64_t offset = local_bytes_;
    local_bytes_ += RoundUp(bytes, 16);
    arrays_.push_back(name);
    if (local_bytes_ > TeamBytes(dispatch_)) return Unsupported(name);
    return absl::StrCat(".reg .b64 ", name, ";\nadd.u64 ", name, ", %memory, ",
                        offset, ";");
  }

  // From "ld.param.u32 to, [parameter+offset];".
  absl::StatusOr<std::string> ParameterLoad(std::string_view line,
                                            const Words& words) const {
    const std::string_view type = words[0].substr(words[0].rfind('.'));
    std::string_view parameter = words[2];
    if (absl::ConsumePrefix(&parameter, "entry_param_") &&
        NumberIn(parameter) < std::ssize(dispatch_.bindings)) {
      return absl::StrCat(type.ends_with("64") ? "mov.u64 " : "cvt.u32.u64 ",
                          words[1], ", %buffer", parameter, ";");
    }
    const int offset = words.size() > 3 ? NumberIn(words[3]) : 0;
    if (!HoldsArguments(words[2]) || !type.ends_with("32") || offset % 4 != 0 ||
        offset / 4 >= std::ssize(arguments_)) {
      return Unsupported(line);
    }
    // As a load does, cvt extends the word if its register is wider.
    const std::string_view move = type == ".f32"   ? "mov.b32 "
                                  : type == ".s32" ? "cvt.s32.s32 "
                                                   : "cvt.u32.u32 ";
    return absl::StrCat("mov.b32 %argument, ", arguments_[offset / 4], ";\n",
                        move, words[1], ", %argument;");
  }

  // From "bar.sync number;" or "bar.sync number, count;".
  absl::StatusOr<std::string> Barrier(std::string_view line,
                                      const Words& words) {
    block_.has_barriers = true;
    const bool whole =
        words.size() == 2 || NumberIn(words[2]) == dispatch_.group_size;
    if (whole && (teams_ > 1 || words[1] == "0"))
      return absl::StrCat("bar.sync %barrier, ", dispatch_.group_size, ";");
    if (teams_ > 1) return Unsupported(line);
    return std::string(line);
  }

  const Dispatch& dispatch_;
  const std::vector<int32_t> arguments_;
  const int teams_;
  PtxBlock block_;
  Words arrays_;
  Words argument_pointers_;  // Registers.
  int64_t local_bytes_ = 0;
};

}  // namespace

absl::StatusOr<PtxBlock> AsBlock(std::string_view ptx, const Dispatch& dispatch,
                                 int teams) {
  enum class Part : uint8_t { kModule, kHead, kBody } part = Part::kModule;
  Rewriter rewriter(dispatch, teams);
  int64_t depth = 0;
  for (std::string_view line : absl::StrSplit(ptx, '\n')) {
    line = absl::StripAsciiWhitespace(line);
    if (part == Part::kBody) {
      depth += std::ranges::count(line, '{') - std::ranges::count(line, '}');
      if (depth < 0) return rewriter.Finish();
      RETURN_IF_ERROR(rewriter.Add(line));
    } else if (part == Part::kHead) {
      if (line == "{") part = Part::kBody;
    } else if (absl::StrContains(line, ".entry ")) {
      part = Part::kHead;
    } else if (line.starts_with(".const ") || line.starts_with(".shared ")) {
      RETURN_IF_ERROR(rewriter.Add(line));
    }
  }
  return absl::UnimplementedError("the kernel's binary is not PTX");
}

}  // namespace convd
