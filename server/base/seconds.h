// Flags and metrics count time in seconds. These turn them to and from chrono.
#ifndef CONVD_SERVER_BASE_SECONDS_H_
#define CONVD_SERVER_BASE_SECONDS_H_

#include <chrono>

namespace convd {

inline double SecondsSince(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

inline std::chrono::milliseconds Milliseconds(double seconds) {
  return std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::duration<double>(seconds));
}

}  // namespace convd

#endif  // CONVD_SERVER_BASE_SECONDS_H_
