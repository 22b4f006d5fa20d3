// The engine: runs models on one device. All that it holds is a cache.
#ifndef CONVD_ENGINE_RUNTIME_ENGINE_H_
#define CONVD_ENGINE_RUNTIME_ENGINE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/device/device_info.h"
#include "graph/model.h"

namespace convd {

class Device;
struct DeviceTensor;

struct EngineOptions {
  // Compiled kernels and tuning results. Empty keeps them in memory only.
  std::filesystem::path cache_dir;
  int64_t weight_cache_bytes = 0;  // 0: a quarter of memory_bytes.
  bool idle_tuning = true;         // Tune hot shapes in the background.
  int64_t memory_bytes = 0;  // The most to hold on the device. 0: all of it.
  int64_t disk_cache_bytes = 512 << 20;  // Compiled kernels in cache_dir.
  // If set, it is asked first for each kernel, from several threads. It gives a
  // binary for Device::Load, or else an empty string.
  std::function<std::string(const std::string& source)> compile_elsewhere;
};

// Totals since the start, but for the `_bytes`, which are current.
struct EngineCounters {
  int64_t runs = 0;
  int64_t compiles = 0;  // From source; loads from cache_dir do not count.
  int64_t allocations = 0;
  int64_t preparations = 0;
  int64_t weight_cache_hits = 0;
  int64_t weight_cache_evictions = 0;
  int64_t weight_cache_bytes = 0;
  int64_t device_bytes = 0;
  int64_t tunings = 0;
};

// For how long work has made no progress.
struct EngineStalls {
  double device_seconds = 0;
  double compiler_seconds = 0;
};

struct InputTensor {
  TensorDesc desc;
  std::vector<std::span<const std::byte>>
      pieces;                               // Joined, they are its bytes.
  std::shared_ptr<DeviceTensor> on_device;  // In place of `pieces`.
};

// The spans must stay valid until the callback.
struct RunRequest {
  std::shared_ptr<const Model> model;  // Accepted by ValidateConstants.
  std::vector<InputTensor> inputs;
  // Sized by GraphTypes. One whose size depends on the data may be longer.
  std::vector<std::span<std::byte>> outputs;
  // Once set, the request ends as CANCELLED at its next slice.
  std::shared_ptr<const std::atomic<bool>> cancelled;
  bool tune = false;     // Tune these shapes first, unless that was done.
  bool profile = false;  // Fill in RunResult::profile.

  // These are for the engine's own use, on one stage of a graph.
  std::vector<std::shared_ptr<DeviceTensor>> device_outputs;
  bool sized_by_data = false;  // Its shapes may never come again.
};

struct KernelTime {
  std::string name;
  double device_us = 0;
};

struct Profile {
  // From first start to last end over back-to-back runs of the plan, per run.
  // The engine picks the number of runs, to take a few milliseconds.
  double device_us = 0;
  // The largest of operations over peak rate, bytes over bandwidth, a launch.
  double floor_us = 0;
  std::vector<KernelTime> kernels;
};

struct RunResult {
  std::vector<std::string> algorithms;  // What ran, for each node.
  std::vector<Shape> output_shapes;     // Only if the graph has stages.
  Profile profile;
  double device_seconds = 0;  // While it had the device, transfers included.
  double transfer_seconds = 0;
};

struct CandidateReport {
  std::string algorithm;
  std::string variant;  // Tile sizes and the like. Empty if declined.
  double estimated_us = 0;
  double measured_us = 0;  // 0 until tuned.
  int64_t memory_bytes = 0;
  std::string reason;  // Why it declined or lost. Empty for the chosen one.
};

struct NodeReport {
  // The best of each algorithm, and one that was dropped if it has any. The
  // first is the chosen one.
  std::vector<CandidateReport> candidates;
};

struct RegionReport {
  std::vector<std::string> nodes;  // Each by the name of its first output.
  std::string work;                // Such as "convolution + add + relu".
  TensorDesc output;               // The last node's first.
  int launches = 0;
  std::vector<CandidateReport> candidates;  // As those of a node.
};

struct Explanation {
  std::vector<NodeReport> nodes;
  std::vector<RegionReport> regions;
  int64_t prepared_bytes = 0;
  int64_t scratch_bytes = 0;
  int64_t io_bytes = 0;
  std::string plan;  // Buffers and steps, for people.
};

// Rewrites a [rows, channels * positions] matrix, whose columns follow the
// flatten of layout `from`, for the other layout.
struct PermuteRequest {
  int element_bytes = 4;
  int64_t rows = 0;
  int64_t channels = 0;
  int64_t positions = 0;
  Layout from = Layout::kNchw;
  std::span<const std::byte> input;
  std::span<std::byte> output;
};

template <typename T>
using Callback = std::function<void(T)>;

// Thread-safe. Only CheckDevice blocks on the device or the compiler. Each
// callback is called once, on any thread, and must not block. Destruction
// cancels what is pending. An unknown algorithm, or a forced one that declines,
// gives INVALID_ARGUMENT. A plan that the driver cannot run right gives way to
// the next, and FAILED_PRECONDITION says that none is left. Any other fault of
// the driver is INTERNAL. A run that finds too little memory is tried alone,
// then with the leanest plan, before it gives RESOURCE_EXHAUSTED.
class Engine {
 public:
  static std::unique_ptr<Engine> Create(std::shared_ptr<Device> device,
                                        EngineOptions options);
  virtual ~Engine() = default;

  virtual const DeviceInfo& device_info() const = 0;
  virtual EngineCounters counters() const = 0;
  virtual EngineStalls stalls() const = 0;

  // Makes copies to and from page-aligned `memory` fast, until the handle is
  // dropped, which must be before the engine is. Takes the driver's time.
  virtual absl::StatusOr<std::shared_ptr<void>> Pin(
      std::span<std::byte> memory) = 0;

  // Waits until some plan gives the right answer to a small layer.
  // FAILED_PRECONDITION if the best plan of no algorithm does.
  virtual absl::Status CheckDevice() = 0;

  // Compiles, checks and prepares enough that any input shape is answered at
  // once.
  virtual void Warm(std::shared_ptr<const Model> model,
                    Callback<absl::Status> done) = 0;
  virtual void Run(RunRequest request,
                   Callback<absl::StatusOr<RunResult>> done) = 0;
  // Frees the model's plans. It may still be run, and is then planned again.
  virtual void Forget(const Model& model) = 0;
  // A Run is due within a moment: an idle device thread wakes for it now.
  virtual void Wake() = 0;
  // `graph` has no composite operator.
  virtual void Explain(std::shared_ptr<const Graph> graph,
                       std::vector<TensorDesc> inputs,
                       Callback<absl::StatusOr<Explanation>> done) = 0;
  virtual void Permute(PermuteRequest request, Callback<absl::Status> done) = 0;
};

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_ENGINE_H_
