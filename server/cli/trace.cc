#include "server/cli/trace.h"

#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/status_macros.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"

namespace convd {
namespace {

using google::protobuf::ListValue;

void AddSlice(ListValue& events, const std::string& category,
              const std::string& name, double start_us, double end_us) {
  auto& fields = *events.add_values()->mutable_struct_value()->mutable_fields();
  fields["ph"].set_string_value("X");  // An event with a duration.
  fields["pid"].set_number_value(1);
  fields["tid"].set_number_value(1);
  fields["cat"].set_string_value(category);
  fields["name"].set_string_value(name);
  fields["ts"].set_number_value(start_us);
  fields["dur"].set_number_value(end_us - start_us);
}

}  // namespace

absl::StatusOr<std::string> TraceOf(const v1::ExplainResponse& plan,
                                    const v1::Profile& profile) {
  // Eighths of a microsecond are exact both as doubles and as nanoseconds, so
  // no rounding makes a kernel end after its region.
  std::vector<double> starts = {0};
  for (const v1::KernelTime& kernel : profile.kernels()) {
    starts.push_back(starts.back() + std::round(kernel.device_us() * 8) / 8);
  }
  if (LaunchesOf(plan) != profile.kernels_size()) {
    return absl::AbortedError(
        "the plan changed while it was being traced: try again");
  }
  ListValue events;
  int next = 0;
  for (const v1::Region& region : plan.regions()) {
    const int end = next + region.launches();
    AddSlice(
        events, "region",
        absl::StrCat(absl::StrJoin(region.nodes(), ", "), ": ", region.work()),
        starts[next], starts[end]);
    for (; next < end; ++next) {
      AddSlice(events, "kernel", profile.kernels(next).name(), starts[next],
               starts[next + 1]);
    }
  }
  std::string json;
  RETURN_IF_ERROR(google::protobuf::util::MessageToJsonString(events, &json));
  return json;
}

int LaunchesOf(const v1::ExplainResponse& plan) {
  int launches = 0;
  for (const v1::Region& region : plan.regions()) launches += region.launches();
  return launches;
}

}  // namespace convd
