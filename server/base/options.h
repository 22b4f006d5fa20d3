// What `convd serve` takes from its flags.
#ifndef CONVD_SERVER_BASE_OPTIONS_H_
#define CONVD_SERVER_BASE_OPTIONS_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace convd {

inline constexpr const char* kDefaultAddress = "127.0.0.1:50051";
inline constexpr const char* kDefaultHttpAddress = "127.0.0.1:9464";
inline constexpr int64_t kGiB = int64_t{1} << 30;

// Each field is set by the flag of the same name, which its refusals mention.
struct Limits {
  int64_t max_message_bytes = kGiB;
  int64_t max_request_operations = 1'000'000'000'000'000;
  int64_t max_queue_requests = 256;
  int64_t max_queue_bytes = 4 * kGiB;
  int64_t max_queue_operations = 100'000'000'000'000;
  int64_t max_unread_bytes = 4 * kGiB;
  int64_t max_shared_bytes = 4 * kGiB;
  int64_t max_batch_size = 32;
  int64_t max_picture_pixels = int64_t{1} << 26;
  int64_t max_connections = 4096;
  int64_t max_model_bytes = 2 * kGiB;
  int64_t max_graph_nodes = 4096;
  int64_t max_named_models = 1024;
  int64_t max_named_bytes = 16 * kGiB;
  int64_t model_cache_count = 1024;
  int64_t model_cache_bytes = 4 * kGiB;
  int64_t pinned_bytes = kGiB;
  int64_t disk_cache_bytes = kGiB / 2;
  double chunk_timeout_seconds = 30;
};

// An empty path turns its feature off.
struct Security {
  std::filesystem::path tls_cert;
  std::filesystem::path tls_key;
  std::filesystem::path tls_client_ca;
  std::filesystem::path token_file;
  bool insecure = false;
};

// For the subcommands that call a server.
struct Remote {
  std::string server = kDefaultAddress;
  bool tls = false;  // Implied by a certificate.
  std::filesystem::path tls_ca;
  std::filesystem::path tls_cert;
  std::filesystem::path tls_key;
  std::filesystem::path token_file;
  bool json = false;  // Print the answer as one line of JSON.
};

struct ServeOptions {
  std::string listen = kDefaultAddress;
  std::string http_listen = kDefaultHttpAddress;
  std::string rest_listen;  // Empty serves none.
  Security security;

  std::vector<std::string> devices = {"auto"};
  bool require_gpu = false;
  int64_t device_memory_bytes = 0;  // 0 leaves it to the engine.
  int64_t weight_cache_bytes = 0;   // 0 leaves it to the engine.
  int64_t host_memory_bytes = 0;    // Measured at start; it has no flag.
  int cores = 1;                    // Likewise.
  bool idle_tuning = true;
  std::optional<int> compiler_processes;  // Unset: what suits the device.
  bool spin = false;

  std::filesystem::path state_dir;
  std::filesystem::path models_dir;
  double models_poll_seconds = 0;  // 0 never polls.
  bool read_only = false;
  std::vector<std::string> skipped_passes;

  double engine_timeout_seconds = 20;
  double max_connection_age_seconds = 300;
  double drain_delay_seconds = 0;
  double drain_timeout_seconds = 10;
  Limits limits;
};

}  // namespace convd

#endif  // CONVD_SERVER_BASE_OPTIONS_H_
