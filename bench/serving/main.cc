// The C++ half of bench/serving/run.py and bench/ways.py.
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "bench/serving/calls.h"
#include "bench/serving/echo.h"
#include "bench/serving/flood.h"
#include "bench/serving/load.h"

namespace {

int Usage() {
  absl::FPrintF(
      stderr,
      "usage: wire echo\n"
      "       wire load PORT REQUEST_FILE REPLY_FILE CALLERS SECONDS\n"
      "       wire flood PORT REQUEST_FILE REPLY_FILE CALLERS SECONDS RATE\n"
      "       wire calls ADDRESS REQUESTS_FILE REPLIES_FILE WINDOW SECONDS "
      "shared|tcp\n");
  return EXIT_FAILURE;
}

int Calls(const std::vector<std::string>& args) {
  convd::CallsOptions options{.address = args[1],
                              .shared_memory = args[6] == "shared"};
  std::ifstream requests(args[2], std::ios::binary);
  if (!options.requests.ParseFromIstream(&requests) ||
      options.requests.runs().empty() ||
      !absl::SimpleAtoi(args[4], &options.window) ||
      !absl::SimpleAtod(args[5], &options.seconds)) {
    return Usage();
  }
  // As an application's arrays are, and a parsed message is not.
  for (convd::v1::RunRequest& run : *options.requests.mutable_runs()) {
    convd::v1::Tensor& input = *run.mutable_inputs(0);
    input.set_data(absl::Cord(std::string(input.data())));
  }
  const absl::StatusOr<convd::CallsResult> result = convd::TimeCalls(options);
  if (!result.ok()) {
    absl::FPrintF(stderr, "wire: %s\n", result.status().ToString());
    return EXIT_FAILURE;
  }
  std::ofstream(args[3], std::ios::binary)
      << result->replies.SerializeAsString();
  absl::PrintF("%f %f\n", result->calls_per_second, result->median_us);
  return EXIT_SUCCESS;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args == std::vector<std::string>{"echo"}) {
    convd::ServeEcho();
    return EXIT_SUCCESS;
  }
  if (args.size() == 7 && args[0] == "calls") return Calls(args);
  convd::LoadOptions options;
  double rate = 0;
  const bool load = args.size() == 6 && args[0] == "load";
  const bool flood = args.size() == 7 && args[0] == "flood" &&
                     absl::SimpleAtod(args[6], &rate);
  if (!(load || flood) || !absl::SimpleAtoi(args[1], &options.port) ||
      !absl::SimpleAtoi(args[4], &options.callers) ||
      !absl::SimpleAtod(args[5], &options.seconds)) {
    return Usage();
  }
  std::ifstream request(args[2], std::ios::binary);
  options.request.assign(std::istreambuf_iterator<char>(request), {});
  const convd::LoadResult result =
      flood ? convd::Flood(options, rate) : convd::GenerateLoad(options);
  const std::vector<double>& us = result.latencies_us;
  if (result.failed > 0 || us.empty()) {
    absl::FPrintF(stderr,
                  "wire: %d calls succeeded in time, and %d failed: %s\n",
                  us.size(), result.failed, result.last_error);
    return EXIT_FAILURE;
  }
  std::ofstream(args[3], std::ios::binary) << result.last_reply;
  // Replies and refusals each second, then the median and the 99th percentile.
  absl::PrintF("%f %f %f %f\n",
               static_cast<double>(us.size()) / options.seconds,
               static_cast<double>(result.refused) / options.seconds,
               us[us.size() / 2], us[us.size() * 99 / 100]);
  return EXIT_SUCCESS;
}
