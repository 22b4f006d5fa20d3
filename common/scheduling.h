// For the few threads that every request passes through.
#ifndef CONVD_COMMON_SCHEDULING_H_
#define CONVD_COMMON_SCHEDULING_H_

#include <sched.h>
#include <sys/resource.h>

#include <chrono>

namespace convd {

// How long a thread stays awake for a request that is due: about the time that
// a caller on loopback takes to read a megabyte and send the next.
inline constexpr std::chrono::microseconds kLongestSpin(1500);

// Puts the calling thread, but none that it starts, ahead of its process's
// others. A flood of calls would leave it too little time to feed the device.
// Without CAP_SYS_NICE or an RLIMIT_NICE that allows it, nothing changes.
inline void FavorThisThread() {
  constexpr int kSteps = 10;
  const sched_param none{};
  if (sched_setscheduler(0, sched_getscheduler(0) | SCHED_RESET_ON_FORK,
                         &none) == 0) {
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) - kSteps);
  }
}

}  // namespace convd

#endif  // CONVD_COMMON_SCHEDULING_H_
