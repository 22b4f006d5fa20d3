#include "graph/onnx/refusals.h"

#include "absl/strings/str_cat.h"

namespace convd::importer {

absl::Status About(std::string_view subject, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(subject, ": ", status.message())};
}

absl::Status FollowsRefusal() {
  return absl::AbortedError("it follows a node that was refused");
}

void Refusals::Add(std::string_view type, std::string_view node,
                   const absl::Status& cause) {
  if (cause.code() == FollowsRefusal().code()) return;
  const auto [place, is_new] = places_.try_emplace(
      absl::StrCat(type, ":", cause.message()), reasons_.size());
  if (is_new) {
    reasons_.push_back({About(node, cause)});
  } else {
    ++reasons_[place->second].more_nodes;
  }
}

absl::Status Refusals::status() const {
  constexpr size_t kLongestMessage = 64 << 10;
  if (reasons_.empty()) return absl::OkStatus();
  absl::StatusCode code = reasons_[0].status.code();
  const bool several = reasons_.size() > 1;
  std::string text = several ? absl::StrCat("the model is refused for ",
                                            reasons_.size(), " reasons:")
                             : "";
  size_t left_out = 0;
  for (const auto& [status, more_nodes] : reasons_) {
    if (absl::IsUnimplemented(status)) code = status.code();
    if (text.size() > kLongestMessage) {
      ++left_out;
      continue;
    }
    absl::StrAppend(&text, several ? "\n- " : "", status.message());
    if (more_nodes > 0)
      absl::StrAppend(&text, " (and ", more_nodes, " more such node",
                      more_nodes > 1 ? "s)" : ")");
  }
  if (left_out > 0) absl::StrAppend(&text, "\n- and ", left_out, " more");
  return {code, text};
}

}  // namespace convd::importer
