#include "server/telemetry/metrics.h"

#include <algorithm>

#include "absl/base/no_destructor.h"
#include "prometheus/counter.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "prometheus/text_serializer.h"

namespace convd::metrics {
namespace {

using prometheus::Family;
using prometheus::Histogram;

struct Instruments {
  Family<Histogram>& Histograms(const char* name, const char* help) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(
        registry);
  }

  const Histogram::BucketBoundaries seconds = {
      1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025,
      0.05, 0.1,    0.25, 1,    2.5,    10,   60};
  const Histogram::BucketBoundaries sizes = {1, 2, 4, 8, 16, 32, 64, 128};
  prometheus::Registry registry;
  Family<prometheus::Counter>& calls = prometheus::BuildCounter()
                                           .Name("convd_requests_total")
                                           .Help("Calls that have ended")
                                           .Register(registry);
  Family<Histogram>& call_seconds = Histograms(
      "convd_request_seconds", "Time in the server of calls that succeeded");
  Histogram& queue_seconds =
      Histograms("convd_queue_seconds",
                 "From a request's admission to its batch")
          .Add({}, seconds);
  Histogram& transfer_seconds =
      Histograms(
          "convd_transfer_seconds",
          "A batch's copies to pinned memory, and to and from the device")
          .Add({}, seconds);
  Histogram& device_seconds =
      Histograms("convd_device_seconds", "Time that a batch had the device")
          .Add({}, seconds);
  Histogram& batch_requests =
      Histograms("convd_batch_requests", "Requests in a batch").Add({}, sizes);
};

Instruments& All() {
  static absl::NoDestructor<Instruments> instruments;
  return *instruments;
}

}  // namespace

void CountCall(std::string_view method, absl::StatusCode code, double seconds) {
  prometheus::Labels labels = {{"method", std::string(method)}};
  if (code == absl::StatusCode::kOk) {
    All().call_seconds.Add(labels, All().seconds).Observe(seconds);
  }
  labels["code"] = absl::StatusCodeToString(code);
  All().calls.Add(labels).Increment();
}

void ObserveQueueTime(double seconds) { All().queue_seconds.Observe(seconds); }

void ObserveBatch(const BatchTimes& batch) {
  All().batch_requests.Observe(static_cast<double>(batch.requests));
  All().transfer_seconds.Observe(batch.transfer_seconds);
  All().device_seconds.Observe(batch.device_seconds);
}

std::string Render(const std::vector<Reading>& readings) {
  using prometheus::MetricFamily;
  using prometheus::MetricType;
  std::vector<MetricFamily> families = All().registry.Collect();
  for (const Reading& reading : readings) {
    auto family =
        std::ranges::find(families, reading.name, &MetricFamily::name);
    if (family == families.end()) {
      const bool counter = reading.name.ends_with("_total");
      family = families.insert(
          family, {reading.name, reading.help,
                   counter ? MetricType::Counter : MetricType::Gauge});
    }
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    metric.counter.value = metric.gauge.value =
        static_cast<double>(reading.value);
    if (!reading.device.empty())
      metric.label.push_back({"device", reading.device});
  }
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace convd::metrics
