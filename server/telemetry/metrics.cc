#include "server/telemetry/metrics.h"

#include <algorithm>
#include <cmath>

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

  const Histogram::BucketBoundaries seconds{kSecondsBuckets.begin(),
                                            kSecondsBuckets.end()};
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

prometheus::MetricType TypeOf(const Reading& reading) {
  using prometheus::MetricType;
  if (std::holds_alternative<Durations>(reading.value))
    return MetricType::Histogram;
  return reading.name.ends_with("_total") ? MetricType::Counter
                                          : MetricType::Gauge;
}

void SetValue(double number, prometheus::ClientMetric& metric) {
  metric.counter.value = metric.gauge.value = number;
}

void SetValue(const Durations& durations, prometheus::ClientMetric& metric) {
  metric.histogram.sample_sum = durations.sum;
  for (size_t index = 0; index < durations.buckets.size(); ++index) {
    metric.histogram.sample_count += durations.buckets[index];
    metric.histogram.bucket.push_back(
        {metric.histogram.sample_count,
         index < kSecondsBuckets.size() ? kSecondsBuckets[index] : INFINITY});
  }
}

}  // namespace

void Durations::Observe(double seconds) {
  ++count;
  sum += seconds;
  ++buckets[std::ranges::lower_bound(kSecondsBuckets, seconds) -
            kSecondsBuckets.begin()];
}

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
  std::vector<MetricFamily> families = All().registry.Collect();
  for (const Reading& reading : readings) {
    auto family =
        std::ranges::find(families, reading.name, &MetricFamily::name);
    if (family == families.end()) {
      family = families.insert(family,
                               {reading.name, reading.help, TypeOf(reading)});
    }
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    std::visit([&](const auto& value) { SetValue(value, metric); },
               reading.value);
    for (const auto& [name, value] : reading.labels)
      metric.label.push_back({name, value});
  }
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace convd::metrics
