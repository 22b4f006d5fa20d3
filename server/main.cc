// convd: the command line.
#include <sched.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "graph/passes/list.h"
#include "server/base/options.h"
#include "server/cli/check.h"
#include "server/cli/commands.h"
#include "server/cli/convolve.h"
#include "server/cli/manage.h"
#include "server/cli/run.h"
#include "server/cli/status.h"
#include "server/cli/tune.h"
#include "server/engines/engine_process.h"
#include "server/memory/host_memory.h"
#include "server/serve.h"
#include "server/telemetry/logging.h"
#include "server/version.h"
#include "spdlog/spdlog.h"

namespace convd {
namespace {

// Empty if the environment gives none.
std::filesystem::path DefaultStateDir() {
  if (const char* state = std::getenv("XDG_STATE_HOME");
      state != nullptr && *state != '\0') {
    return std::filesystem::path(state) / "convd";
  }
  const char* home = std::getenv("HOME");
  return home == nullptr ? ""
                         : std::filesystem::path(home) / ".local/state/convd";
}

void AddLimitFlags(CLI::App& serve, Limits& limits) {
  // Protobuf stops at 2 GiB, and a reply is a little more than its tensors.
  constexpr int64_t kLargestMessage = 2 * kGiB - (16 << 20);
  constexpr int64_t kMostShared = INT64_MAX / 2;  // Sizes are rounded up.
  const auto count = [&](const char* flag, int64_t& value, const char* help,
                         int64_t most = INT64_MAX, int64_t least = 1) {
    return serve.add_option(flag, value, help)
        ->check(CLI::Range(least, most).description(""))
        ->group("Limits (a SIZE is like 512MiB)");
  };
  const auto size = [&](const char* flag, int64_t& value, const char* help,
                        int64_t most = INT64_MAX, int64_t least = 1) {
    count(flag, value, help, most, least)
        ->transform(CLI::AsSizeValue(true).description(""))
        ->type_name("SIZE");
  };
  size("--max-message-bytes", limits.max_message_bytes,
       "One request, or the outputs of one", kLargestMessage);
  count("--max-request-operations", limits.max_request_operations,
        "The arithmetic of one request, by the direct method");
  count("--max-queue-requests", limits.max_queue_requests,
        "Requests that wait or run");
  size("--max-queue-bytes", limits.max_queue_bytes,
       "Their inputs and outputs, together");
  count("--max-queue-operations", limits.max_queue_operations,
        "Their arithmetic, together");
  size("--max-unread-bytes", limits.max_unread_bytes,
       "Replies that their callers have yet to read");
  size("--max-shared-bytes", limits.max_shared_bytes,
       "Memory shared with clients on this host; 0 shares none", kMostShared,
       0);
  count("--max-batch-size", limits.max_batch_size,
        "Samples that requests are joined to; 1 joins none");
  count("--max-picture-pixels", limits.max_picture_pixels,
        "The pixels of one JPEG or PNG, before and after its resize");
  count("--max-connections", limits.max_connections, "Open connections",
        INT32_MAX);
  size("--max-model-bytes", limits.max_model_bytes,
       "The constants of one model");
  count("--max-graph-nodes", limits.max_graph_nodes,
        "The nodes of one model, each once for each of its outputs");
  count("--max-named-models", limits.max_named_models, "Named models");
  size("--max-named-bytes", limits.max_named_bytes, "Named models, together");
  count("--model-cache-count", limits.model_cache_count, "Unnamed models kept");
  size("--model-cache-bytes", limits.model_cache_bytes,
       "Unnamed models kept, together");
  size("--pinned-bytes", limits.pinned_bytes,
       "Pinned memory kept for reuse; as much may be lent to replies");
  size("--disk-cache-bytes", limits.disk_cache_bytes,
       "Compiled kernels in the state folder");
}

void AddSecurityFlags(CLI::App& serve, Security& security) {
  const auto file = [&](const char* flag, std::filesystem::path& path,
                        const char* help) {
    return serve.add_option(flag, path, help)
        ->check(CLI::ExistingFile)
        ->group("Security");
  };
  CLI::Option* cert = file("--tls-cert", security.tls_cert,
                           "The server's certificate chain, in PEM");
  cert->needs(
      file("--tls-key", security.tls_key, "Its private key")->needs(cert));
  file("--tls-client-ca", security.tls_client_ca,
       "Require client certificates that these authorities signed")
      ->needs(cert);
  file("--token-file", security.token_file,
       "Require a bearer token: one on each line, then \"run\" if it may only "
       "run models");
  serve
      .add_flag("--insecure", security.insecure,
                "Allow a host other than loopback without both TLS and "
                "authentication")
      ->group("Security");
}

void AddDeviceFlags(CLI::App& serve, ServeOptions& options) {
  serve.add_option("--device", options.devices,
                   "auto, opencl[:N] or gles[:N]; repeat it for several");
  serve.add_flag("--require-gpu", options.require_gpu,
                 "Fail, and not use a CPU driver");
  const auto size = [&](const char* flag, int64_t& value, const char* help) {
    serve.add_option(flag, value, help)
        ->transform(CLI::AsSizeValue(true).description(""))
        ->check(CLI::Range(int64_t{0}, INT64_MAX).description(""))
        ->type_name("SIZE");
  };
  size("--device-memory-bytes", options.device_memory_bytes,
       "The most to hold on each device; 0 is all of it");
  size("--weight-cache-bytes", options.weight_cache_bytes,
       "Prepared weights on each device; 0 is a quarter of that");
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0)
    options.cores = CPU_COUNT(&cores);
  options.spin = options.cores >= 8;
  serve.add_flag("--spin,!--no-spin", options.spin,
                 "Spend up to 0.5 ms of three cores to answer a lone request "
                 "sooner; the default with 8 cores or more");
  serve.add_flag_callback(
      "--no-idle-tuning", [&] { options.idle_tuning = false; },
      "Tune only on request");
  serve
      .add_option("--compiler-processes", options.compiler_processes,
                  "The most that compile kernels for each device; the default "
                  "is up to 8 with NVIDIA's OpenCL, and otherwise 0")
      ->check(CLI::Range(0, 16).description(""))
      ->type_name("COUNT");
}

void AddTimeFlags(CLI::App& serve, ServeOptions& options) {
  constexpr double kDay = 86400;
  const auto seconds = [&](const char* flag, double& value, double least,
                           const char* help) {
    serve.add_option(flag, value, help)
        ->check(CLI::Range(least, kDay).description(""))
        ->type_name("SECONDS")
        ->group("Times");
  };
  seconds("--engine-timeout", options.engine_timeout_seconds, 0.1,
          "An engine that makes no progress for this long is replaced");
  seconds("--chunk-timeout", options.limits.chunk_timeout_seconds, 0.1,
          "An upload in chunks must end, or bring another MiB, this often");
  seconds("--max-connection-age", options.max_connection_age_seconds, 0.1,
          "Clients are then asked to connect again");
  seconds("--models-poll", options.models_poll_seconds, 0,
          "Look for changes in --models this often; 0 waits for SIGHUP");
  seconds("--drain-delay", options.drain_delay_seconds, 0,
          "After SIGTERM, unready but still taking calls");
  seconds("--drain-timeout", options.drain_timeout_seconds, 0,
          "After that, for calls in flight to finish");
}

CLI::App* AddServe(CLI::App& app, ServeOptions& options, LogOptions& log) {
  options.state_dir = DefaultStateDir();
  options.host_memory_bytes = HostMemoryBytes();
  options.limits = LimitsFor(options.host_memory_bytes);
  CLI::App* serve = app.add_subcommand("serve", "Run the server");
  serve->add_option("--listen", options.listen,
                    "HOST:PORT or unix:PATH; port 0 takes a free one");
  serve->add_option("--http-listen", options.http_listen,
                    "HOST:PORT for /livez, /readyz and /metrics, or off");
  serve->add_option("--rest-listen", options.rest_listen,
                    "HOST:PORT for KServe v2 over HTTP; off unless given");
  serve
      ->add_option("--state-dir", options.state_dir,
                   "For named models, compiled kernels and tuning results")
      ->required(options.state_dir.empty());
  serve
      ->add_option("--models", options.models_dir,
                   "A Triton model repository, or a folder of NAME.onnx and "
                   ".model files")
      ->check(CLI::ExistingDirectory);
  serve->add_flag(
      "--read-only", options.read_only,
      "Refuse calls that create, load, unload or delete named models");
  serve
      ->add_option("--skip-pass", options.skipped_passes,
                   "Leave out a rewrite of graphs, to track down a fault")
      ->delimiter(',')
      ->check(CLI::IsMember(OptionalPasses()));
  AddDeviceFlags(*serve, options);
  serve->add_flag("--log-json", log.json, "Log one JSON object on each line");
  serve->add_flag("--verbose", log.verbose,
                  "Log each refused call, and the graph of each model");
  AddSecurityFlags(*serve, options.security);
  AddTimeFlags(*serve, options);
  AddLimitFlags(*serve, options.limits);
  return serve;
}

void AddRemoteFlags(CLI::App& command, Remote& remote) {
  command.add_option("--server", remote.server, "HOST:PORT or unix:PATH");
  command.add_flag("--tls", remote.tls,
                   "Use TLS, and trust the system's authorities");
  command.add_option("--tls-ca", remote.tls_ca,
                     "Use TLS, and trust those in this PEM file");
  CLI::Option* cert =
      command.add_option("--tls-cert", remote.tls_cert, "A client certificate");
  cert->needs(
      command.add_option("--tls-key", remote.tls_key, "Its private key")
          ->needs(cert));
  command.add_option("--token-file", remote.token_file,
                     "Its first token is sent as the bearer token");
}

CLI::Option* AddJsonFlag(CLI::App& command, Remote& remote) {
  return command.add_flag("--json", remote.json, "Print the answer as JSON");
}

// One that calls a server, and has only the flags that all of those have.
CLI::App* AddCommand(CLI::App& app, const char* name, const char* help,
                     Remote& remote) {
  CLI::App* command = app.add_subcommand(name, help);
  AddRemoteFlags(*command, remote);
  AddJsonFlag(*command, remote);
  return command;
}

CLI::App* AddLoad(CLI::App& app, LoadOptions& options) {
  CLI::App* load = AddCommand(
      app, "load", "Have a running server serve a model", options.remote);
  load->add_option("model", options.model, "The name to give it")->required();
  CLI::Option* file =
      load->add_option("file", options.file,
                       "FILE.onnx, for the server to store; with none, it "
                       "reads the model from its --models");
  load->add_flag("--float16", options.float16, "Compute in float16")
      ->needs(file);
  load->add_flag("--fast-math", options.fast_math,
                 "Allow algorithms that round more")
      ->needs(file);
  const auto image = [&](const char* flag, auto& value, const char* help) {
    load->add_option(flag, value, help)
        ->needs(file)
        ->delimiter(',')
        ->allow_extra_args(false)
        ->default_str("")
        ->group("To take pictures, as (pixel * scale - mean) / std");
  };
  image("--image-mean", options.image_mean, "Such as 0.485,0.456,0.406");
  image("--image-std", options.image_std, "Such as 0.229,0.224,0.225");
  image("--image-scale", options.image_scale, "By default 1/255");
  return load;
}

CLI::App* AddTune(CLI::App& app, TuneOptions& options) {
  CLI::App* tune = app.add_subcommand(
      "tune", "Have a running server tune a named model for some input shapes");
  tune->add_option("model", options.model, "The model's name")->required();
  tune->add_option("shapes", options.shapes,
                   "Such as 1x3x224x224; for a model of several inputs, join "
                   "theirs with commas")
      ->required()
      ->default_str("");
  tune->add_option("--dtype", options.dtype,
                   "Of the inputs; by default the model's own")
      ->check(CLI::IsMember({"float32", "float16", "int8", "uint8"}));
  AddRemoteFlags(*tune, options.remote);
  return tune;
}

CLI::App* AddExplain(CLI::App& app, ExplainOptions& options) {
  CLI::App* explain = app.add_subcommand(
      "explain", "Show a named model's layers, algorithms, memory and times");
  explain->add_option("model", options.model, "The model's name")->required();
  explain->add_option(
      "shape", options.shapes,
      "As for tune; free sizes default to a batch of 1, and 224");
  explain->add_option("--dtype", options.dtype,
                      "Of the inputs; by default the model's own");
  explain->add_flag("--profile", options.profile,
                    "Also run it on random data, and time each kernel");
  explain->add_option(
      "--trace", options.trace,
      "Profile, and write a timeline for Perfetto to this file");
  AddJsonFlag(*explain, options.remote)->excludes("--profile", "--trace");
  AddRemoteFlags(*explain, options.remote);
  return explain;
}

CLI::App* AddRun(CLI::App& app, RunFilesOptions& options) {
  CLI::App* run =
      AddCommand(app, "run", "Run a named model on .npy, JPEG or PNG files",
                 options.remote);
  run->add_option("model", options.model, "The model's name")->required();
  run->add_option("inputs", options.inputs, "FILE, by order, or NAME=FILE")
      ->required()
      ->default_str("");
  run->add_option("-o,--output", options.outputs,
                  "The .npy file for an output, in the same forms; repeat it")
      ->allow_extra_args(false)
      ->default_str("");
  run->add_option("--top", options.top,
                  "Print this many classes of each output, with their labels")
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""))
      ->excludes("--output")
      ->default_str("");
  return run;
}

// What `convolve` and `deconvolve` share.
CLI::App* AddImageCommand(CLI::App& app, const char* name, const char* help,
                          ConvolveOptions& options) {
  CLI::App* command = app.add_subcommand(name, help);
  command->add_option("input", options.input, "A TIFF, PNG, JPEG or .npy file")
      ->required()
      ->default_str("");
  command
      ->add_option("kernel", options.kernel,
                   "Such a file, gaussian:SIGMA, or gaussian:Z,Y,X")
      ->required();
  command->add_option("-o,--output", options.output, "A .tif, .png or .npy")
      ->required()
      ->default_str("");
  command->add_option("--boundary", options.boundary, "What lies outside")
      ->check(
          CLI::IsMember({"constant", "reflect", "mirror", "nearest", "wrap"}));
  command->add_option("--method", options.method)
      ->check(CLI::IsMember({"auto", "direct", "fft"}));
  command
      ->add_option("--axes", options.axes,
                   "Those that the kernel runs along, such as 0,1")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->default_str("");
  command->add_flag("--float32", options.float32,
                    "Compute in float32, even if that rounds the image");
  command
      ->add_option("--dtype", options.dtype,
                   "Of the output; by default floats, or the input's in a PNG")
      ->check(CLI::IsMember({"uint8", "uint16", "int16", "uint32", "int32",
                             "float32", "float64"}));
  command->add_flag("--clip", options.clip,
                    "Clip the values that the output's type cannot hold");
  command->add_flag("--compress", options.compress, "Deflate a TIFF");
  command->add_flag("--progress,!--no-progress", options.progress,
                    "Show a progress bar; the default on a terminal");
  AddRemoteFlags(*command, options.remote);
  return command;
}

CLI::App* AddConvolve(CLI::App& app, ConvolveOptions& options) {
  CLI::App* command = AddImageCommand(
      app, "convolve", "Convolve an image file with a kernel", options);
  command->add_option("--mode", options.mode, "The size of the result")
      ->check(CLI::IsMember({"full", "same", "valid"}));
  command->add_option("--cval", options.cval, "The constant boundary's value");
  command->add_option("--nan", options.nan)
      ->check(CLI::IsMember({"propagate", "interpolate"}));
  command->add_flag("--correlate", options.correlate, "Do not flip the kernel");
  command->add_flag("--normalize", options.normalize,
                    "Scale the kernel to a sum of 1");
  return command;
}

CLI::App* AddDeconvolve(CLI::App& app, ConvolveOptions& options) {
  options.boundary = "constant";
  options.iterations = 50;
  options.normalize = true;
  CLI::App* command = AddImageCommand(
      app, "deconvolve", "Undo a known blur, by Richardson-Lucy", options);
  command->add_option("--iterations", options.iterations)
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""));
  return command;
}

CLI::App* AddCheck(CLI::App& app, CheckOptions& options) {
  CLI::App* check = app.add_subcommand(
      "check", "Say whether an ONNX file loads, with no server and no device");
  CLI::Option* file =
      check->add_option("file", options.file, "FILE.onnx")->default_str("");
  check
      ->add_flag("--operators", options.list_operators,
                 "List the operators that are supported")
      ->excludes(file);
  return check;
}

// The server's program never loads a driver, so the engine's takes its place.
absl::Status ListDevices(bool check, const std::string& device) {
  const std::string program = EngineProgram();
  execl(program.c_str(), program.c_str(), check ? "check" : "devices",
        device.c_str(), nullptr);
  return absl::ErrnoToStatus(errno, "cannot start " + program);
}

int Main(int argc, char** argv) {
  CLI::App app("convd runs convolutions on a GPU, as a gRPC service.");
  app.set_version_flag("--version", kVersion);
  app.require_subcommand(1);
  app.option_defaults()->always_capture_default();
  ServeOptions serve_options;
  LogOptions log_options;
  TuneOptions tune_options;
  const CLI::App* serve = AddServe(app, serve_options, log_options);
  const CLI::App* tune = AddTune(app, tune_options);
  ExplainOptions explain_options;
  RunFilesOptions run_options;
  const CLI::App* explain = AddExplain(app, explain_options);
  const CLI::App* run = AddRun(app, run_options);
  ConvolveOptions convolve_options;
  ConvolveOptions deconvolve_options;
  const CLI::App* convolve = AddConvolve(app, convolve_options);
  const CLI::App* deconvolve = AddDeconvolve(app, deconvolve_options);
  CheckOptions check_options;
  const CLI::App* check_file = AddCheck(app, check_options);
  LoadOptions load_options;
  const CLI::App* load = AddLoad(app, load_options);
  Remote remote;
  const CLI::App* models =
      AddCommand(app, "models", "List a server's named models", remote);
  const CLI::App* show_status = AddCommand(
      app, "status",
      "Show each model's state, calls, batching, tuning and memory", remote);
  CLI::App* unload = AddCommand(
      app, "unload",
      "Stop serving a model of --models, until it is loaded again", remote);
  CLI::App* erase = AddCommand(
      app, "delete", "Delete a model that a server has stored", remote);
  std::string model;
  for (CLI::App* command : {unload, erase})
    command->add_option("model", model, "The model's name")->required();
  CLI::App* devices = app.add_subcommand(
      "devices", "List the devices, and what keeps others from use");
  CLI::Option* check = devices->add_flag(
      "--check", "Test each one, and print what a bug report needs");
  std::string checked_device;
  devices->add_option("--device", checked_device, "Test only this one")
      ->needs(check);
  CLI11_PARSE(app, argc, argv);
  SetUpLog(log_options);

  absl::Status status;
  if (serve->parsed()) {
    status = Serve(serve_options);
  } else if (tune->parsed()) {
    status = Tune(tune_options);
  } else if (explain->parsed()) {
    status = PrintExplanation(explain_options);
  } else if (run->parsed()) {
    status = RunFiles(run_options);
  } else if (convolve->parsed()) {
    status = ConvolveFiles(convolve_options);
  } else if (deconvolve->parsed()) {
    status = ConvolveFiles(deconvolve_options);
  } else if (check_file->parsed()) {
    status = CheckModelFile(check_options);
  } else if (models->parsed()) {
    status = PrintModels(remote);
  } else if (show_status->parsed()) {
    status = PrintStatus(remote);
  } else if (load->parsed()) {
    status = LoadModel(load_options);
  } else if (unload->parsed()) {
    status = UnloadModel(remote, model);
  } else if (erase->parsed()) {
    status = DeleteModel(remote, model);
  } else {
    status = ListDevices(check->count() > 0, checked_device);
  }
  if (status.ok()) return EXIT_SUCCESS;
  if (log_options.json) {
    spdlog::critical("{}", status.message());
  } else {
    absl::FPrintF(stderr, "convd: %s\n", status.message());
  }
  return EXIT_FAILURE;
}

}  // namespace
}  // namespace convd

int main(int argc, char** argv) { return convd::Main(argc, argv); }
