// What `convd devices` prints. Both functions return an exit status.
#ifndef CONVD_ENGINE_PROCESS_DEVICE_REPORT_H_
#define CONVD_ENGINE_PROCESS_DEVICE_REPORT_H_

#include <string_view>

namespace convd {

int PrintDevices();

// Runs a short conformance test on the device that `spec` names, or on every
// one if it is empty, and prints what a bug report needs.
int CheckDevices(std::string_view spec);

}  // namespace convd

#endif  // CONVD_ENGINE_PROCESS_DEVICE_REPORT_H_
