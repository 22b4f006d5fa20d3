// The C++ half of bench/serving/run.py.
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "bench/serving/echo.h"
#include "bench/serving/flood.h"
#include "bench/serving/load.h"

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args == std::vector<std::string>{"echo"}) {
    convd::ServeEcho();
    return EXIT_SUCCESS;
  }
  convd::LoadOptions options;
  double rate = 0;
  const bool load = args.size() == 6 && args[0] == "load";
  const bool flood = args.size() == 7 && args[0] == "flood" &&
                     absl::SimpleAtod(args[6], &rate);
  if (!(load || flood) || !absl::SimpleAtoi(args[1], &options.port) ||
      !absl::SimpleAtoi(args[4], &options.callers) ||
      !absl::SimpleAtod(args[5], &options.seconds)) {
    absl::FPrintF(
        stderr,
        "usage: wire echo\n"
        "       wire load PORT REQUEST_FILE REPLY_FILE CALLERS SECONDS\n"
        "       wire flood PORT REQUEST_FILE REPLY_FILE CALLERS SECONDS "
        "RATE\n");
    return EXIT_FAILURE;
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
