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
// flight when an engine dies become suspects, which are to run alone, so that
// the next death has one cause. Not thread-safe.
class Suspects {
 public:
  using Time = std::chrono::steady_clock::time_point;

  struct Death {
    std::string cause;
    // By SIGKILL from elsewhere: an operator, or the kernel for want of memory.
    bool from_outside = false;
  };

  static constexpr std::chrono::minutes kMemory{5};

  void Blame(const std::set<std::string>& in_flight, const Death& death,
             Time now);
  void Clear(const std::string& fingerprint) { records_.erase(fingerprint); }

  bool Contains(const std::string& fingerprint, Time now) const;
  // FAILED_PRECONDITION once three engines in a row have died of it, or nine
  // were killed from outside.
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
