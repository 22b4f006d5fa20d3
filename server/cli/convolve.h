// `convd convolve` and `convd deconvolve`: from files to a file.
#ifndef CONVD_SERVER_CLI_CONVOLVE_H_
#define CONVD_SERVER_CLI_CONVOLVE_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/base/options.h"

namespace convd {

// Each field is set by the argument of the same name.
struct ConvolveOptions {
  std::filesystem::path input;
  std::string kernel;  // A file, or "gaussian:" and sigmas.
  std::filesystem::path output;
  std::string mode = "same";
  std::string boundary = "reflect";
  std::string method = "auto";
  std::string nan = "propagate";
  double cval = 0;
  std::vector<int64_t> axes;
  bool correlate = false;
  bool normalize = false;
  int64_t iterations = 0;  // Above 0 it deconvolves.
  bool float32 = false;
  std::string dtype;
  bool clip = false;
  bool compress = false;
  std::optional<bool> progress;
  Remote remote;
};

absl::Status ConvolveFiles(const ConvolveOptions& options);

}  // namespace convd

#endif  // CONVD_SERVER_CLI_CONVOLVE_H_
