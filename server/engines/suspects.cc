#include "server/engines/suspects.h"

#include "absl/strings/str_cat.h"

namespace convd {
namespace {

constexpr int kMostStrikes = 9;
constexpr int kStrikesForAFault = 3;

}  // namespace

void Suspects::Blame(const std::set<std::string>& in_flight, const Death& death,
                     Time now) {
  std::erase_if(records_,
                [&](const auto& entry) { return entry.second.until <= now; });
  for (const std::string& fingerprint : in_flight) {
    Record& record = records_[fingerprint];
    record.until = now + kSuspicion;
    record.cause = death.cause;
    if (in_flight.size() == 1) {
      record.strikes += death.from_outside ? 1 : kStrikesForAFault;
    }
  }
}

bool Suspects::Contains(const std::string& fingerprint, Time now) const {
  const auto found = records_.find(fingerprint);
  return found != records_.end() && now < found->second.until;
}

absl::Status Suspects::Verdict(const std::string& fingerprint, Time now) const {
  if (!Contains(fingerprint, now)) return absl::OkStatus();
  const Record& record = records_.at(fingerprint);
  if (record.strikes < kMostStrikes) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "this model with these shapes keeps killing engines, and is refused for ",
      kSuspicion.count(), " minutes; the last one ", record.cause));
}

}  // namespace convd
