// Collects every reason why a model cannot be loaded, to give them at once.
#ifndef CONVD_GRAPH_ONNX_REFUSALS_H_
#define CONVD_GRAPH_ONNX_REFUSALS_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace convd::importer {

// The same error, after "subject: ".
absl::Status About(std::string_view subject, const absl::Status& status);

// The error of what needs the output of a node that was refused. That is no
// reason of its own.
absl::Status FollowsRefusal();

class Refusals {
 public:
  // `node` is its operator and its name. Nodes of one `type` that are refused
  // for one cause make one reason.
  void Add(std::string_view type, std::string_view node,
           const absl::Status& cause);

  bool empty() const { return reasons_.empty(); }
  // With a line for each reason. It is UNIMPLEMENTED if any of them is.
  absl::Status status() const;

 private:
  struct Reason {
    absl::Status status;
    int more_nodes = 0;
  };

  std::vector<Reason> reasons_;
  std::map<std::string, size_t> places_;  // By type and cause.
};

}  // namespace convd::importer

#endif  // CONVD_GRAPH_ONNX_REFUSALS_H_
