#include "engine/process/replies.h"

#include "graph/proto/tensors.h"

namespace convd {
namespace {

void AddCandidates(const std::vector<CandidateReport>& candidates,
                   auto& message) {
  for (const CandidateReport& candidate : candidates) {
    v1::Candidate& out = *message.add_candidates();
    out.set_algorithm(candidate.algorithm);
    out.set_variant(candidate.variant);
    out.set_estimated_us(candidate.estimated_us);
    out.set_measured_us(candidate.measured_us);
    out.set_memory_bytes(candidate.memory_bytes);
    out.set_reason(candidate.reason);
  }
}

}  // namespace

ipc::v1::Reply ToReply(const absl::Status& status) {
  ipc::v1::Reply reply;
  reply.set_code(status.raw_code());
  reply.set_message(status.message());
  return reply;
}

ipc::v1::Reply ToReply(const DeviceInfo& info) {
  ipc::v1::Reply reply;
  v1::Device& device = *reply.mutable_device();
  device.set_id(info.id);
  device.set_backend(info.backend == Backend::kOpenCl ? "opencl" : "gles");
  device.set_name(info.name);
  device.set_vendor(info.vendor);
  device.set_driver(info.driver);
  device.set_is_gpu(info.is_gpu);
  device.set_keeps_nan(info.keeps_nan);
  device.set_memory_bytes(info.memory_bytes);
  return reply;
}

ipc::v1::Reply ToReply(const EngineStalls& stalls) {
  ipc::v1::Reply reply;
  reply.mutable_stalls()->set_device_seconds(stalls.device_seconds);
  reply.mutable_stalls()->set_compiler_seconds(stalls.compiler_seconds);
  return reply;
}

v1::EngineCounters ToProto(const EngineCounters& counters) {
  v1::EngineCounters out;
  out.set_runs(counters.runs);
  out.set_compiles(counters.compiles);
  out.set_allocations(counters.allocations);
  out.set_preparations(counters.preparations);
  out.set_weight_cache_hits(counters.weight_cache_hits);
  out.set_weight_cache_evictions(counters.weight_cache_evictions);
  out.set_weight_cache_bytes(counters.weight_cache_bytes);
  out.set_device_bytes(counters.device_bytes);
  out.set_tunings(counters.tunings);
  return out;
}

ipc::v1::Reply ToReply(const RunResult& result, const DeviceInfo& info,
                       bool with_profile) {
  ipc::v1::Reply reply;
  reply.set_device_seconds(result.device_seconds);
  reply.set_transfer_seconds(result.transfer_seconds);
  for (const Shape& shape : result.output_shapes) {
    reply.add_output_shapes()->mutable_shape()->Assign(shape.begin(),
                                                       shape.end());
  }
  v1::RunReport& report = *reply.mutable_report();
  report.set_device(info.id);
  report.mutable_algorithms()->Assign(result.algorithms.begin(),
                                      result.algorithms.end());
  if (with_profile) {
    v1::Profile& profile = *report.mutable_profile();
    profile.set_device_us(result.profile.device_us);
    profile.set_floor_us(result.profile.floor_us);
    for (const KernelTime& kernel : result.profile.kernels) {
      v1::KernelTime& time = *profile.add_kernels();
      time.set_name(kernel.name);
      time.set_device_us(kernel.device_us);
    }
  }
  return reply;
}

ipc::v1::Reply ToReply(const Explanation& explanation, const DeviceInfo& info) {
  ipc::v1::Reply reply;
  v1::ExplainResponse& response = *reply.mutable_explanation();
  response.set_device(info.id);
  for (const NodeReport& report : explanation.nodes) {
    AddCandidates(report.candidates, *response.add_nodes());
  }
  for (const RegionReport& report : explanation.regions) {
    v1::Region& region = *response.add_regions();
    region.mutable_nodes()->Assign(report.nodes.begin(), report.nodes.end());
    region.set_work(report.work);
    *region.mutable_output() = ToProto(report.output);
    region.set_launches(report.launches);
    AddCandidates(report.candidates, region);
  }
  response.set_prepared_bytes(explanation.prepared_bytes);
  response.set_scratch_bytes(explanation.scratch_bytes);
  response.set_io_bytes(explanation.io_bytes);
  response.set_plan(explanation.plan);
  return reply;
}

}  // namespace convd
