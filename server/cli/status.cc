#include "server/cli/status.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graph/proto/reader.h"
#include "graph/proto/tensors.h"
#include "inference/inference.pb.h"
#include "nlohmann/json.hpp"
#include "server/cli/output.h"
#include "server/cli/remote.h"
#include "server/models/sample_inputs.h"
#include "server/repository/parameters.h"

namespace convd {
namespace {

// The report is built as the JSON, and the tables are printed from that.
using Json = nlohmann::ordered_json;

double Mean(double sum, uint64_t count) {
  return count == 0 ? 0 : sum / static_cast<double>(count);
}

double MeanSeconds(const inference::StatisticDuration& time) {
  return Mean(1e-9 * static_cast<double>(time.ns()), time.count());
}

absl::Status AddStatistics(client::Connection& connection,
                           const inference::ModelRequest& model, Json& report) {
  ASSIGN_OR_RETURN(const auto response,
                   AskKServe<inference::ModelStatisticsResponse>(
                       connection, "ModelStatistics", model));
  for (const inference::ModelStatistics& totals : response.model_stats()) {
    const inference::InferStatistics& times = totals.inference_stats();
    report["calls"] = times.success().count() + times.fail().count();
    report["failed_calls"] = times.fail().count();
    report["mean_seconds"] = MeanSeconds(times.success());
    report["mean_queue_seconds"] = MeanSeconds(times.queue());
    report["mean_batch_size"] =
        Mean(static_cast<double>(totals.inference_count()),
             totals.execution_count());
    for (const inference::MemoryUsage& memory : totals.memory_usage())
      report["host_bytes"] = memory.byte_size();
  }
  return absl::OkStatus();
}

// The first that its configuration tunes, or else none.
absl::StatusOr<std::string> TunedShapes(client::Connection& connection,
                                        const inference::ModelRequest& model) {
  ASSIGN_OR_RETURN(const auto response,
                   AskKServe<inference::ModelConfigResponse>(
                       connection, "ModelConfig", model));
  const auto& given = response.config().parameters();
  if (!given.contains("tune")) return "";
  ASSIGN_OR_RETURN(
      const ModelParameters parameters,
      ParseParameters({{"tune", given.at("tune").string_value()}}));
  return parameters.tuned_shapes.empty() ? "" : parameters.tuned_shapes[0];
}

// Batching, tuning and the device's memory all depend on the inputs' shapes.
absl::Status AddPlan(client::Connection& connection,
                     const inference::ModelRequest& model,
                     const std::string& id, Json& report) {
  v1::GetModelRequest get;
  get.mutable_model()->set_id(id);
  ASSIGN_OR_RETURN(const auto got,
                   Ask<v1::GetModelResponse>(connection, "GetModel", get));
  ASSIGN_OR_RETURN(const Graph graph, ReadGraph(got.model().graph()));
  ASSIGN_OR_RETURN(const std::string shapes, TunedShapes(connection, model));
  ASSIGN_OR_RETURN(const auto inputs, InputsFor(graph, shapes, ""));
  v1::ExplainRequest request;
  *request.mutable_model() = get.model();
  TableRow shown;
  for (const TensorDesc& input : inputs) {
    *request.add_inputs() = ToProto(input);
    shown.push_back(absl::StrJoin(input.shape, "x"));
  }
  ASSIGN_OR_RETURN(const auto plan,
                   Ask<v1::ExplainResponse>(connection, "Explain", request));
  report["shape"] = absl::StrJoin(shown, ",");
  report["batched"] = plan.not_batched_reason().empty();
  if (!plan.not_batched_reason().empty())
    report["note"] = "not batched: " + plan.not_batched_reason();
  report["regions"] = plan.regions_size();
  report["tuned_regions"] =
      std::ranges::count_if(plan.regions(), [](const v1::Region& region) {
        return !region.candidates().empty() &&
               region.candidates(0).measured_us() > 0;
      });
  report["device_bytes"] =
      plan.prepared_bytes() + plan.scratch_bytes() + plan.io_bytes();
  return absl::OkStatus();
}

Json ReportOf(client::Connection& connection,
              const inference::ModelIndex& entry) {
  Json report = {{"name", entry.name()},
                 {"version", entry.version()},
                 {"state", entry.state()},
                 {"note", entry.reason()}};
  if (entry.model_id().empty()) return report;
  report["id"] = entry.model_id();
  inference::ModelRequest model;
  model.set_name(entry.name());
  model.set_version(entry.version());
  // A model that has just gone, or that takes other sizes, hides no other.
  absl::Status status = AddStatistics(connection, model, report);
  status.Update(AddPlan(connection, model, entry.model_id(), report));
  if (!status.ok())
    report["note"] = absl::StrCat("no plan to show: ", status.message());
  return report;
}

void PrintDevices(const Json& devices) {
  std::vector<TableRow> rows = {
      {"DEVICE", "NAME", "STATE", "RESTARTS", "MEMORY"}};
  for (const Json& device : devices) {
    rows.push_back({device["id"], device["name"],
                    device["ready"] ? "READY" : "UNAVAILABLE",
                    device["restarts"].dump(),
                    absl::StrCat(Bytes(device["used_bytes"]), " of ",
                                 Bytes(device["capacity_bytes"]))});
  }
  PrintTable(std::move(rows));
}

void PrintVersions(const Json& models) {
  const auto milliseconds = [](double seconds) {
    return absl::StrFormat("%.2f ms", 1e3 * seconds);
  };
  std::vector<TableRow> rows = {{"MODEL", "VERSION", "STATE", "CALLS", "FAILED",
                                 "LATENCY", "QUEUE", "BATCH", "HOST", "SHAPE",
                                 "BATCHED", "TUNED", "DEVICE"}};
  std::vector<TableRow> notes;
  for (const Json& model : models) {
    TableRow& row = rows.emplace_back(
        TableRow{model["name"], model["version"], model["state"]});
    if (!model["note"].get<std::string>().empty())
      notes.push_back({model["name"], model["version"], model["note"]});
    if (!model.contains("host_bytes")) continue;
    row.insert(row.end(),
               {model["calls"].dump(), model["failed_calls"].dump(),
                milliseconds(model["mean_seconds"]),
                milliseconds(model["mean_queue_seconds"]),
                absl::StrFormat("%.1f", model["mean_batch_size"].get<double>()),
                Bytes(model["host_bytes"])});
    if (!model.contains("shape")) continue;
    row.insert(
        row.end(),
        {model["shape"].get<std::string>(), model["batched"] ? "yes" : "no",
         model["tuned_regions"].dump() + "/" + model["regions"].dump(),
         Bytes(model["device_bytes"])});
  }
  PrintTable(std::move(rows));
  if (notes.empty()) return;
  absl::PrintF("\n");
  PrintTable(std::move(notes));
}

absl::Status PrintStatusOf(client::Connection& connection, bool json) {
  ASSIGN_OR_RETURN(const auto health, AskKServe<inference::ServerReadyResponse>(
                                          connection, "ServerReady",
                                          inference::ServerReadyRequest()));
  ASSIGN_OR_RETURN(const auto devices,
                   Ask<v1::ListDevicesResponse>(connection, "ListDevices",
                                                v1::ListDevicesRequest()));
  ASSIGN_OR_RETURN(
      const auto index,
      AskKServe<inference::RepositoryIndexResponse>(
          connection, "RepositoryIndex", inference::RepositoryIndexRequest()));
  Json report = {{"ready", health.ready()},
                 {"devices", Json::array()},
                 {"models", Json::array()}};
  for (const v1::Device& device : devices.devices()) {
    report["devices"].push_back(
        {{"id", device.id()},
         {"name", device.name()},
         {"ready", device.ready()},
         {"restarts", device.engine_restarts()},
         {"used_bytes", device.counters().device_bytes()},
         {"capacity_bytes", device.memory_bytes()}});
  }
  for (const inference::ModelIndex& entry : index.models())
    report["models"].push_back(ReportOf(connection, entry));
  if (json)
    return PrintLine(
        report.dump(-1, ' ', false, Json::error_handler_t::replace));
  absl::PrintF("The server is %s.\n\n", health.ready() ? "ready" : "not ready");
  PrintDevices(report["devices"]);
  absl::PrintF("\n");
  PrintVersions(report["models"]);
  return absl::OkStatus();
}

}  // namespace

absl::Status PrintStatus(const Remote& remote) {
  return WithConnection(remote, [&](client::Connection& connection) {
    return PrintStatusOf(connection, remote.json);
  });
}

}  // namespace convd
