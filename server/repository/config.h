// Reads the text of a config.pbtxt and of a label file.
#ifndef CONVD_SERVER_REPOSITORY_CONFIG_H_
#define CONVD_SERVER_REPOSITORY_CONFIG_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "inference/model_config.pb.h"
#include "server/repository/parameters.h"

namespace convd {

struct Config {
  inference::ModelConfig message;
  ModelParameters parameters;
  // A sentence for each setting that has no effect here.
  std::vector<std::string> notes;
};

// Refuses a setting that would change results and that convd does not have. The
// files that the result names lie within the model's folder.
absl::StatusOr<Config> ParseConfig(std::string_view text);

std::map<std::string, std::string> ParametersOf(
    const inference::ModelConfig& config);

// Those of `present` that the version policy serves: at least one.
absl::StatusOr<std::set<int64_t>> ChooseVersions(const Config& config,
                                                 std::set<int64_t> present);

// Line i names class i.
absl::StatusOr<std::vector<std::string>> ParseLabels(std::string_view text);

}  // namespace convd

#endif  // CONVD_SERVER_REPOSITORY_CONFIG_H_
