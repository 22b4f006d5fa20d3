// The C++ client for convd, a gRPC server that runs convolutions on a GPU.
//
//   convd::client::Client client("127.0.0.1:50051");
//   absl::StatusOr<Model> net = client.GetModel("resnet50");
//   absl::StatusOr<Tensor> y = net->Run(ViewTensor(pixels, {1, 3, 224, 224}));
//
// Clients and models are cheap to copy, and safe to share between threads. The
// connection closes when the last of them, and of their pending runs, has gone.
#ifndef CONVD_CLIENT_CLIENT_H_
#define CONVD_CLIENT_CLIENT_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "convd/options.h"
#include "convd/tensor.h"
#include "convd/v1/service.pb.h"

namespace convd::client {

class Connection;
struct ModelState;

// A run in flight. Destroying it cancels the run, and waits until gRPC has let
// go of its inputs. For one thread at a time.
class PendingRun {
 public:
  PendingRun(PendingRun&&) noexcept;
  PendingRun& operator=(PendingRun&&) noexcept;
  ~PendingRun();

  // Whether the server has answered. Wait may still have to retry.
  bool IsAnswered() const;
  absl::StatusOr<Tensors> Wait() &&;

 private:
  friend class Model;
  struct State;

  explicit PendingRun(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// A model on the server. One that this client created always means the weights
// that it was given: it keeps them, and uploads them again if the server has
// lost them. So weights from ViewTensor must last as long as the model.
//
// Inputs go by their names if they have any, and otherwise by order. Outputs
// come in the order of `info().graph().outputs()`.
class Model {
 public:
  static constexpr int kWindow = 32;

  // As it was when this handle was made.
  const v1::Model& info() const;

  // For a model of one input and one output.
  absl::StatusOr<Tensor> Run(Tensor input) const;
  absl::StatusOr<Tensors> Run(Tensors inputs) const;
  // Can tune, profile or pick a device, and gives the report. Always by gRPC.
  absl::StatusOr<v1::RunResponse> Run(Tensors inputs,
                                      const v1::RunOptions& options) const;

  // Starts a run, with no thread. The server batches the runs in flight.
  PendingRun Start(Tensors inputs) const;

  // Runs each input of `source`, until that gives none, with up to `window` in
  // flight, and passes the outputs to `sink` in order. Both are called on this
  // thread. The first error, of a run or of `sink`, cancels the rest.
  absl::Status Map(absl::FunctionRef<std::optional<Tensor>()> source,
                   absl::FunctionRef<absl::Status(Tensor)> sink,
                   int window = kWindow) const;

  // Says how the model would run on these inputs, which need no data.
  absl::StatusOr<v1::ExplainResponse> Explain(
      Tensors inputs, const std::string& device = "") const;

 private:
  friend class Client;

  explicit Model(std::shared_ptr<ModelState> state);

  std::shared_ptr<ModelState> state_;
};

// In the calls that create a model, a `name` stores it on the server's disk,
// replacing any of that name.
class Client {
 public:
  // `address` is HOST:PORT or unix:PATH. It connects on first use, and calls
  // take turns among a host's addresses.
  explicit Client(std::string address, Options options = {});

  // A convolution or a fully connected layer, with its weights.
  absl::StatusOr<Model> CreateLayer(v1::Layer layer,
                                    const std::string& name = "") const;
  // A graph whose constants have their data.
  absl::StatusOr<Model> CreateModel(v1::Graph graph,
                                    const std::string& name = "") const;
  // `files` are the bytes of an ONNX file, and then those of each of
  // `options.external_files()`. `options.size_bytes()` follows from them.
  absl::StatusOr<Model> LoadOnnx(absl::Cord files, v1::Onnx options = {},
                                 const std::string& name = "") const;

  // Convolves `request.image()`, which has its data, as service.proto says. An
  // image of any size is streamed in slabs. `progress` is told how many of the
  // result's cells are done, on this thread.
  using Progress = std::function<void(int64_t done, int64_t total)>;
  absl::StatusOr<Tensor> Convolve(v1::ConvolveRequest request,
                                  const Progress& progress = nullptr) const;

  // The result runs whichever model has the name at the time of each call.
  absl::StatusOr<Model> GetModel(const std::string& name) const;
  // The result runs the model of `info.id()`. This asks the server nothing.
  Model ById(v1::Model info) const;

  // The named models, without their nodes.
  absl::StatusOr<std::vector<v1::Model>> ListModels() const;
  absl::Status DeleteModel(const std::string& name) const;
  absl::StatusOr<std::vector<v1::Device>> ListDevices() const;

 private:
  absl::StatusOr<Model> Create(v1::CreateModelRequest source, absl::Cord chunks,
                               const std::string& name) const;
  // Fills in `plan`, for a request whose image has no data.
  absl::StatusOr<Model> PlanSlabs(const v1::ConvolveRequest& request,
                                  v1::ConvolveResponse& plan) const;

  std::shared_ptr<Connection> connection_;
};

}  // namespace convd::client

#endif  // CONVD_CLIENT_CLIENT_H_
