// What each call of the Open Inference Protocol does, for gRPC and HTTP alike.
#ifndef CONVD_SERVER_INFERENCE_INFERENCE_HANDLERS_H_
#define CONVD_SERVER_INFERENCE_INFERENCE_HANDLERS_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "inference/inference.pb.h"
#include "server/repository/repository.h"
#include "server/run/handlers.h"
#include "server/run/picture_reader.h"

namespace convd {

// What the gRPC paths of the protocol's calls start with. Tokens go by these.
inline constexpr std::string_view kInferencePath =
    "/inference.GRPCInferenceService/";

// Thread-safe. Only Load and Unload wait.
class InferenceHandlers {
 public:
  InferenceHandlers(Handlers& handlers, Repository& repository,
                    PictureReader& pictures)
      : handlers_(handlers), repository_(repository), pictures_(pictures) {}

  Handlers& core() { return handlers_; }

  static inference::ServerMetadataResponse ServerMetadata();
  bool IsReady(const inference::ModelRequest& request) const;
  absl::StatusOr<inference::ModelMetadataResponse> Metadata(
      const inference::ModelRequest& request) const;
  absl::StatusOr<inference::ModelConfigResponse> Config(
      const inference::ModelRequest& request) const;
  // With no version it gives all of the name, and with no name all models.
  absl::StatusOr<inference::ModelStatisticsResponse> Statistics(
      const inference::ModelRequest& request) const;

  // Takes the data out of `request`, and keeps no reference to it.
  absl::Status Infer(inference::ModelInferRequest& request,
                     Call<inference::ModelInferResponse> call);
  // Counts a call that has failed before it could be given to Infer.
  void CountFailure(const inference::ModelRequest& model,
                    const absl::Status& status) const;

  inference::RepositoryIndexResponse Index(
      const inference::RepositoryIndexRequest& request) const;
  absl::Status Load(const inference::RepositoryModelRequest& request);
  absl::Status Unload(const inference::RepositoryModelRequest& request);

 private:
  struct Job;

  // Reads the next input that came as pictures, or else runs the model.
  absl::Status Advance(const std::shared_ptr<Job>& job);

  Handlers& handlers_;
  Repository& repository_;
  PictureReader& pictures_;
};

// The errors for two of Triton's extensions.
absl::Status NoTraceExtension();
absl::Status NoLoggingExtension();

}  // namespace convd

#endif  // CONVD_SERVER_INFERENCE_INFERENCE_HANDLERS_H_
