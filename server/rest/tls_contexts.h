// TLS for the HTTP server, from the same files as gRPC's.
#ifndef CONVD_SERVER_REST_TLS_CONTEXTS_H_
#define CONVD_SERVER_REST_TLS_CONTEXTS_H_

#include <openssl/ssl.h>

#include <memory>
#include <utility>

#include "absl/time/time.h"
#include "common/mutex.h"
#include "server/base/options.h"

namespace convd {

// It reads the files again for a connection that comes more than a second after
// the last reading. While they are not valid together, as in the middle of a
// rotation, the previous ones stay in use. Thread-safe.
class TlsContexts {
 public:
  using Session = std::unique_ptr<SSL, decltype(&SSL_free)>;

  explicit TlsContexts(Security security) : security_(std::move(security)) {}

  // For the server's side of `socket`, before its handshake. Null on failure.
  Session NewSession(int socket);

 private:
  const Security security_;
  Mutex mutex_;
  std::shared_ptr<SSL_CTX> context_ ABSL_GUARDED_BY(mutex_);
  absl::Time read_at_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace convd

#endif  // CONVD_SERVER_REST_TLS_CONTEXTS_H_
