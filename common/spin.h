#ifndef CONVD_COMMON_SPIN_H_
#define CONVD_COMMON_SPIN_H_

#include <chrono>

namespace convd {

// How long a thread stays awake for a request that is due: about the time that
// a caller on loopback takes to read a megabyte and send the next.
inline constexpr std::chrono::microseconds kLongestSpin(1500);

}  // namespace convd

#endif  // CONVD_COMMON_SPIN_H_
