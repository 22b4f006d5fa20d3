// Checks of a device as a whole, on small layers of our own choice.
#ifndef CONVD_ENGINE_RUNTIME_DEVICE_CHECK_H_
#define CONVD_ENGINE_RUNTIME_DEVICE_CHECK_H_

#include <functional>
#include <string>

#include "absl/status/status.h"

namespace convd {

class Checker;
class Device;
class Planner;

// Tries the best plan of each algorithm on one layer, until one passes.
absl::Status CheckSomePlan(const Planner& planner, Checker& checker);

struct CheckListener {
  // Called before each check, so that a driver's crash can be told apart.
  std::function<void(const std::string& what)> starts;
  std::function<void(const absl::Status& outcome)> ends;
};

// A short conformance test: the best plan of each algorithm in each kind of
// type, and each kernel of the operators. Uses no stored verdict.
void CheckEveryAlgorithm(Device& device, const CheckListener& listener);

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_DEVICE_CHECK_H_
