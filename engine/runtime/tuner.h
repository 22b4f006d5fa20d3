// Times a region's candidate plans on the device, and checks the winner.
#ifndef CONVD_ENGINE_RUNTIME_TUNER_H_
#define CONVD_ENGINE_RUNTIME_TUNER_H_

#include <functional>
#include <memory>
#include <span>

#include "common/problem.h"
#include "engine/runtime/checker.h"
#include "engine/runtime/tuning_table.h"

namespace convd {

// All its methods wait for the compiler and the device.
class Tuner {
 public:
  struct Subject {
    std::shared_ptr<const Model> model;
    int node = 0;
    Workload workload;
    bool joined = false;  // Plans are timed as parts of a megakernel.
  };

  // `pace` is called before each use of the device: it may wait, or end the
  // tuning with an error.
  Tuner(Subject subject, const DeviceInfo& device, KernelCache& kernels,
        Executor& executor, Checker& checker,
        std::function<absl::Status()> pace)
      : subject_(std::move(subject)),
        device_(device),
        kernels_(kernels),
        executor_(executor),
        checker_(checker),
        pace_(std::move(pace)) {}

  // `candidates` come best estimate first. A winner must pass the checker. A
  // layer's must also agree on the layer's own weights with the first of
  // `references` that passes it too, is portable and is of another algorithm.
  // The variant `favourite` is tried whatever its rank.
  absl::StatusOr<Winner> Tune(std::span<const Plan> candidates,
                              std::span<const Plan> references,
                              std::string_view favourite = "");

  // Microseconds: of the plan, then with `each_step` of its steps.
  absl::StatusOr<std::vector<double>> Time(const Plan& candidate,
                                           bool each_step);
  absl::StatusOr<bool> Agrees(const Plan& candidate,
                              std::span<const Plan> references);

 private:
  struct Timed {
    const Plan* generic = nullptr;
    bool specialized = false;
    double us = 0;

    Plan plan() const;
  };

  // Null if there is none.
  absl::StatusOr<const Plan*> ReferenceFor(const Plan& candidate,
                                           std::span<const Plan> references);
  absl::StatusOr<double> TimeJoined(const Plan& candidate);
  absl::StatusOr<double> CheckAndTime(const Timed& trial);
  // Adds those that run to `timed`, and sorts it.
  absl::Status TimeAll(std::vector<Timed> trials, std::vector<Timed>& timed);
  absl::StatusOr<Winner> TuneOperator(const Plan& best,
                                      std::vector<Timed> trials);
  // The error, given the best-rated candidate.
  absl::Status NoWinner(const Plan& best);
  absl::StatusOr<Job> JobFor(Plan trial);

  const Subject subject_;
  const DeviceInfo& device_;
  KernelCache& kernels_;
  Executor& executor_;
  Checker& checker_;
  const std::function<absl::Status()> pace_;
};

}  // namespace convd

#endif  // CONVD_ENGINE_RUNTIME_TUNER_H_
