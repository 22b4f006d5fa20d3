#include "server/inference/descriptions.h"

#include <string>

#include "server/inference/datatypes.h"
#include "server/models/model_interface.h"
#include "server/telemetry/model_statistics.h"

namespace convd {
namespace {

constexpr const char* kPlatform = "convd";
// Triton's clients want a number. The server's own limits are on bytes.
constexpr int kNominalBatchSize = 1024;

void Describe(const TensorInterface& tensor,
              inference::TensorMetadata& metadata) {
  metadata.set_name(tensor.name);
  metadata.set_datatype(tensor.is_listed_as_bytes
                            ? std::string(kBytesDatatype)
                            : DatatypeOf(tensor.desc.type));
  metadata.mutable_shape()->Assign(tensor.desc.shape.begin(),
                                   tensor.desc.shape.end());
}

// `entry` is a ModelInput or a ModelOutput.
void Configure(const TensorInterface& tensor, bool has_batch_axis,
               auto& entry) {
  inference::DataType type = inference::TYPE_STRING;
  if (tensor.is_listed_as_bytes ||
      inference::DataType_Parse("TYPE_" + DatatypeOf(tensor.desc.type),
                                &type)) {
    entry.set_data_type(type);
  }
  entry.set_name(tensor.name);
  const auto assign = [&](const Shape& shape, auto* dims) {
    dims->Assign(shape.begin() + (has_batch_axis && !shape.empty() ? 1 : 0),
                 shape.end());
  };
  assign(tensor.desc.shape, entry.mutable_dims());
  if (tensor.reshape)
    assign(*tensor.reshape, entry.mutable_reshape()->mutable_shape());
}

void Set(inference::StatisticDuration* duration, int64_t count,
         double seconds) {
  duration->set_count(count);
  duration->set_ns(absl::ToInt64Nanoseconds(absl::Seconds(seconds)));
}

// The engine times the copies of both directions together.
void SetComputeTimes(const ModelStatistics::Work& work, auto& times) {
  Set(times.mutable_compute_input(), work.count, work.transfer_seconds);
  Set(times.mutable_compute_infer(), work.count, work.compute_seconds);
  Set(times.mutable_compute_output(), work.count, 0);
}

}  // namespace

inference::ModelMetadataResponse MetadataOf(
    const NamedModel& named, const std::vector<NamedModel>& versions) {
  inference::ModelMetadataResponse metadata;
  metadata.set_name(named.name);
  for (const NamedModel& other : versions)
    metadata.add_versions(std::to_string(other.version));
  metadata.set_platform(kPlatform);
  for (const TensorInterface& input : named.interface->inputs)
    Describe(input, *metadata.add_inputs());
  for (const TensorInterface& output : named.interface->outputs)
    Describe(output, *metadata.add_outputs());
  return metadata;
}

inference::ModelConfig ConfigOf(const NamedModel& named,
                                const std::vector<NamedModel>& versions) {
  using inference::ModelInput;
  const ModelInterface& interface = *named.interface;
  inference::ModelConfig config;
  config.set_name(named.name);
  config.set_platform(kPlatform);
  config.set_backend(kPlatform);
  for (const NamedModel& other : versions)
    config.mutable_version_policy()->mutable_specific()->add_versions(
        other.version);
  config.set_max_batch_size(interface.max_batch_size.value_or(
      interface.has_batch_axis ? kNominalBatchSize : 0));
  for (const TensorInterface& input : interface.inputs) {
    ModelInput& entry = *config.add_input();
    Configure(input, interface.has_batch_axis, entry);
    if (input.format)
      entry.set_format(*input.format == Layout::kNchw
                           ? ModelInput::FORMAT_NCHW
                           : ModelInput::FORMAT_NHWC);
  }
  for (const TensorInterface& output : interface.outputs) {
    inference::ModelOutput& entry = *config.add_output();
    Configure(output, interface.has_batch_axis, entry);
    entry.set_label_filename(output.label_file);
  }
  for (const auto& [key, value] : interface.parameters)
    (*config.mutable_parameters())[key].set_string_value(value);
  return config;
}

inference::ModelStatistics StatisticsOf(const NamedModel& named) {
  const ModelStatistics::Totals totals = named.statistics->totals();
  inference::ModelStatistics result;
  result.set_name(named.name);
  result.set_version(std::to_string(named.version));
  result.set_last_inference(absl::ToUnixMillis(totals.last_call));
  result.set_inference_count(totals.samples);
  result.set_execution_count(totals.batches.count);
  int64_t calls = 0;
  for (const auto& [code, count] : totals.calls) calls += count;
  inference::InferStatistics& times = *result.mutable_inference_stats();
  Set(times.mutable_success(), totals.succeeded.count, totals.succeeded.sum);
  Set(times.mutable_fail(), calls - totals.succeeded.count,
      totals.failed_seconds);
  Set(times.mutable_queue(), totals.queued.count, totals.queued.sum);
  SetComputeTimes(totals.requests, times);
  // There is no cache of replies, but perf_analyzer reads these.
  Set(times.mutable_cache_hit(), 0, 0);
  Set(times.mutable_cache_miss(), 0, 0);
  for (const auto& [samples, work] : totals.batches_by_samples) {
    inference::InferBatchStatistics& batch = *result.add_batch_stats();
    batch.set_batch_size(samples);
    SetComputeTimes(work, batch);
  }
  inference::MemoryUsage& memory = *result.add_memory_usage();
  memory.set_type("CPU");
  memory.set_byte_size(named.model->host_bytes);
  return result;
}

}  // namespace convd
