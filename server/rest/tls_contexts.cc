#include "server/rest/tls_contexts.h"

#include <openssl/err.h>

#include "absl/time/clock.h"

namespace convd {
namespace {

constexpr absl::Duration kReadingInterval = absl::Seconds(1);

std::shared_ptr<SSL_CTX> ReadContext(const Security& security) {
  std::shared_ptr<SSL_CTX> owner(SSL_CTX_new(TLS_server_method()),
                                 SSL_CTX_free);
  SSL_CTX* context = owner.get();
  if (context == nullptr) return nullptr;
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  // Or else OpenSSL would ask for a password at the terminal.
  SSL_CTX_set_default_passwd_cb(context,
                                [](char*, int, int, void*) { return 0; });
  // No session is resumed, so each client's certificate is checked anew.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(context, 0);
  bool ok = SSL_CTX_use_certificate_chain_file(
                context, security.tls_cert.c_str()) == 1 &&
            SSL_CTX_use_PrivateKey_file(context, security.tls_key.c_str(),
                                        SSL_FILETYPE_PEM) == 1 &&
            SSL_CTX_check_private_key(context) == 1;
  if (!security.tls_client_ca.empty()) {
    SSL_CTX_set_verify(
        context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
    ok = ok &&
         SSL_CTX_load_verify_file(context, security.tls_client_ca.c_str()) == 1;
  }
  ERR_clear_error();  // It would be taken for an error of the handshake.
  return ok ? owner : nullptr;
}

}  // namespace

TlsContexts::Session TlsContexts::NewSession(int socket) {
  const MutexLock lock(mutex_);
  if (!context_ || absl::Now() > read_at_ + kReadingInterval) {
    read_at_ = absl::Now();
    if (auto fresh = ReadContext(security_)) context_ = std::move(fresh);
  }
  Session session(context_ ? SSL_new(context_.get()) : nullptr, SSL_free);
  if (session && SSL_set_fd(session.get(), socket) != 1) session.reset();
  return session;
}

}  // namespace convd
