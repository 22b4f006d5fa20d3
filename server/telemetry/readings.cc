#include "server/telemetry/readings.h"

#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <system_error>

#include "absl/time/clock.h"
#include "server/memory/open_files.h"
#include "server/telemetry/model_statistics.h"
#include "server/version.h"

namespace convd {
namespace {

const absl::Time kStartTime = absl::Now();

Readings Read(const Handlers::Snapshot& now) {
  Readings readings = {
      {"convd_queue_requests", "Requests that wait or run", now.queue.requests},
      {"convd_queue_bytes",
       "Bytes of the inputs and outputs of requests that wait or run",
       now.queue.bytes},
      {"convd_queue_operations", "Estimated work of requests that wait or run",
       now.queue.operations},
      {"convd_queued_runs_total", "Runs that were admitted, copied and queued",
       now.queued_runs},
      {"convd_reply_unread_bytes", "Replies that wait to be read",
       now.queue.unread_bytes},
      {"convd_reply_pinned_bytes", "Pinned memory that replies hold",
       now.reply_bytes},
      {"convd_shared_bytes", "Memory shared with clients on this host",
       now.queue.shared_bytes},
      {"convd_named_models", "Named models", now.models.named},
      {"convd_model_cache_bytes", "Unnamed models kept",
       now.models.cached_bytes},
      {"convd_model_cache_hits_total", "Models found by id", now.models.hits},
      {"convd_model_cache_misses_total", "Models not found by id",
       now.models.misses},
      {"convd_model_cache_evictions_total", "Unnamed models evicted",
       now.models.evictions},
  };
  for (const v1::Device& device : now.devices) {
    const auto add = [&](const char* name, const char* help, int64_t value) {
      readings.push_back({name, help, value, {{"device", device.id()}}});
    };
    const v1::EngineCounters& counters = device.counters();
    add("convd_engine_up", "1 while the engine runs", device.ready() ? 1 : 0);
    add("convd_engine_restarts_total", "Engines lost",
        device.engine_restarts());
    add("convd_device_memory_bytes", "Device memory held",
        counters.device_bytes());
    add("convd_device_capacity_bytes", "The device's memory",
        device.memory_bytes());
    add("convd_weight_cache_bytes", "Prepared weights held",
        counters.weight_cache_bytes());
    add("convd_weight_cache_hits_total", "Prepared weights found",
        counters.weight_cache_hits());
    add("convd_weight_cache_misses_total", "Weights prepared",
        counters.preparations());
    add("convd_weight_cache_evictions_total", "Prepared weights evicted",
        counters.weight_cache_evictions());
    add("convd_compiles_total", "Kernels compiled from source",
        counters.compiles());
    add("convd_tunings_total", "Layers tuned", counters.tunings());
  }
  return readings;
}

void AddModel(const NamedModel& named, Readings& readings) {
  const metrics::Labels labels = {{"model", named.name},
                                  {"version", std::to_string(named.version)}};
  const auto add = [&](const char* name, const char* help, const auto& value) {
    readings.push_back({name, help, value, labels});
  };
  ModelStatistics::Totals totals = named.statistics->totals();
  totals.calls.try_emplace(absl::StatusCode::kOk);
  for (const auto& [code, count] : totals.calls) {
    add("convd_model_requests_total", "A model's runs that have ended", count);
    readings.back().labels["code"] = absl::StatusCodeToString(code);
  }
  add("convd_model_request_seconds",
      "Time in the server of a model's runs that succeeded", totals.succeeded);
  add("convd_model_queue_seconds", "Time that a model's runs waited",
      totals.queued);
  add("convd_model_samples_total", "Samples that a model has computed",
      totals.samples);
  add("convd_model_batches_total", "Batches that a model has computed",
      totals.batches.count);
  add("convd_model_compute_seconds_total",
      "Time that a model's kernels had the device",
      totals.batches.compute_seconds);
  add("convd_model_transfer_seconds_total",
      "Time to copy a model's inputs and outputs",
      totals.batches.transfer_seconds);
  add("convd_model_memory_bytes", "A model's weights and graph",
      named.model->host_bytes);
}

void AddRepository(const Repository::State& state, Readings& readings) {
  readings.push_back(
      {"convd_model_loads_total", "Models loaded from --models", state.loads});
  readings.push_back({"convd_model_load_failures_total",
                      "Failed attempts to load from --models", state.failures});
  for (const auto& [name, entry] : state.models) {
    readings.push_back({"convd_model_load_failed",
                        "1 while a model's files in --models cannot be loaded",
                        int64_t{entry.status.ok() ? 0 : 1},
                        {{"model", name}}});
  }
}

}  // namespace

Readings ReadProcess() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const absl::Duration cpu_time = absl::DurationFromTimeval(usage.ru_utime) +
                                  absl::DurationFromTimeval(usage.ru_stime);
  Readings readings = {
      {"convd_build_info", "Always 1", int64_t{1}, {{"version", kVersion}}},
      {"process_start_time_seconds", "When the server started, since 1970",
       absl::ToUnixSeconds(kStartTime)},
      {"process_cpu_seconds_total", "The server's CPU time",
       absl::ToDoubleSeconds(cpu_time)},
      {"process_max_fds", "The limit on open files", ShareOpenFiles().limit},
  };
  // These two are left out while no descriptor is free to read them with.
  if (int64_t all = 0, resident = 0;
      std::ifstream("/proc/self/statm") >> all >> resident) {
    readings.push_back({"process_resident_memory_bytes",
                        "The server's resident memory",
                        resident * getpagesize()});
  }
  std::error_code error;
  const std::filesystem::directory_iterator files("/proc/self/fd", error);
  if (!error) {
    readings.push_back(
        {"process_open_fds", "Open files", std::distance(files, {})});
  }
  return readings;
}

Readings ReadServer(const Handlers& handlers, const Repository& repository) {
  Readings readings = Read(handlers.snapshot());
  for (const NamedModel& named : handlers.store().AllVersions())
    AddModel(named, readings);
  AddRepository(repository.state(), readings);
  return readings;
}

}  // namespace convd
