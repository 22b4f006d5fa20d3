// Finds the requests that kill engines.
#ifndef CONVD_SERVER_ENGINES_SUSPECTS_H_
#define CONVD_SERVER_ENGINES_SUSPECTS_H_

#include <chrono>
#include <map>
#include <set>
#include <string>

#include "absl/status/status.h"

namespace convd {

// A fingerprint stands for all requests with one model and one shape. Those in
// flight when an engine dies become suspects, which must run alone, so that
// the next death has one cause. Not thread-safe.
class Suspects {
 public:
  using Time = std::chrono::steady_clock::time_point;

  struct Death {
    std::string cause;
    // Killed by an operator's SIGKILL, or by the kernel's out-of-memory killer.
    bool from_outside = false;
  };

  // How long a fingerprint stays a suspect after a death.
  static constexpr std::chrono::minutes kSuspicion{5};

  void Blame(const std::set<std::string>& in_flight, const Death& death,
             Time now);
  void Clear(const std::string& fingerprint) { records_.erase(fingerprint); }

  bool Contains(const std::string& fingerprint, Time now) const;
  // FAILED_PRECONDITION once three engines in a row have died with only this
  // fingerprint in flight, or nine if they were killed from outside.
  absl::Status Verdict(const std::string& fingerprint, Time now) const;

 private:
  struct Record {
    int strikes = 0;
    std::string cause;
    Time until;
  };

  std::map<std::string, Record> records_;
};

}  // namespace convd

#endif  // CONVD_SERVER_ENGINES_SUSPECTS_H_
