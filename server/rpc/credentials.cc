#include "server/rpc/credentials.h"

#include <openssl/pem.h>
#include <openssl/x509.h>

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "common/invalid.h"
#include "common/read_file.h"
#include "common/status_macros.h"
#include "grpc/credentials.h"
#include "server/base/text_file.h"
#include "server/telemetry/metrics.h"

namespace convd {
namespace {

namespace tls = grpc::experimental;
using TokensPtr = std::shared_ptr<const Tokens>;

constexpr unsigned kCertificateReadingSeconds = 2;

std::string_view Text(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)),
          GRPC_SLICE_LENGTH(slice)};
}

void CheckToken(void* tokens, grpc_auth_context* /*context*/,
                const grpc_metadata* metadata, size_t count,
                grpc_process_auth_metadata_done_cb done, void* call) {
  const auto value = [&](std::string_view key) {
    for (const grpc_metadata& entry : std::span(metadata, count)) {
      if (Text(entry.key) == key) return Text(entry.value);
    }
    return std::string_view();
  };
  const absl::Status status =
      (*static_cast<TokensPtr*>(tokens))
          ->Check(value(":path"), value("authorization"));
  if (!status.ok()) metrics::CountCall("unauthorized", status.code(), 0);
  done(call, nullptr, 0, nullptr, 0,
       static_cast<grpc_status_code>(status.code()),
       absl::StatusMessageAsCStr(status));
}

// Tokens are checked through gRPC's C interface, because its C++ one checks
// nothing without TLS.
class Credentials final : public grpc::ServerCredentials {
 public:
  Credentials(grpc_server_credentials* transport, TokensPtr tokens)
      : ServerCredentials(transport) {
    if (!tokens->required()) return;
    grpc_server_credentials_set_auth_metadata_processor(
        transport,
        {.process = CheckToken,
         .destroy = [](void* state) { delete static_cast<TokensPtr*>(state); },
         .state = new TokensPtr(std::move(tokens))});
  }
};

// An OpenSSL stream over the file's bytes, exactly as gRPC will read them.
struct PemFile {
  std::string text;
  std::shared_ptr<BIO> stream;
};

absl::StatusOr<PemFile> OpenPem(const std::filesystem::path& path) {
  RETURN_IF_ERROR(ReadTextFile(path).status());
  ASSIGN_OR_RETURN(std::string text, ReadFile(path));
  std::shared_ptr<BIO> stream(BIO_new(BIO_s_mem()), BIO_free);
  BIO_write(stream.get(), text.data(), static_cast<int>(text.size()));
  return PemFile{std::move(text), std::move(stream)};
}

template <typename T, typename Read>
std::shared_ptr<T> ReadNext(const PemFile& file, Read read,
                            void (*release)(T*)) {
  std::string no_password;  // Or else OpenSSL would ask at the terminal.
  return {read(file.stream.get(), nullptr, nullptr, no_password.data()),
          release};
}

// Returns the first certificate. OpenSSL skips a block that it does not
// recognise, so this also checks that it reads every one.
absl::StatusOr<std::shared_ptr<X509>> ReadCertificates(
    std::string_view flag, const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const PemFile file, OpenPem(path));
  std::vector<std::shared_ptr<X509>> certificates;
  while (auto next = ReadNext(file, PEM_read_bio_X509, X509_free)) {
    certificates.push_back(std::move(next));
  }
  const std::vector<std::string_view> pieces =
      absl::StrSplit(file.text, "BEGIN CERTIFICATE-");
  if (certificates.size() + 1 < pieces.size()) {
    return Invalid(flag, " has ", pieces.size() - 1, " certificates, but only ",
                   certificates.size(),
                   " are valid PEM; look for indentation, lost line breaks or "
                   "invisible characters");
  }
  if (certificates.empty()) return Invalid(flag, " has no certificate in PEM");
  return certificates.front();
}

// gRPC would only log these faults, and then refuse every connection.
absl::Status CheckFiles(const Security& security) {
  ASSIGN_OR_RETURN(const auto cert,
                   ReadCertificates("--tls-cert", security.tls_cert));
  ASSIGN_OR_RETURN(const PemFile secret, OpenPem(security.tls_key));
  const auto key = ReadNext(secret, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!key) return Invalid("--tls-key has no unencrypted key in PEM");
  if (X509_check_private_key(cert.get(), key.get()) != 1) {
    return Invalid("--tls-key is not the key of --tls-cert");
  }
  if (security.tls_client_ca.empty()) return absl::OkStatus();
  return ReadCertificates("--tls-client-ca", security.tls_client_ca).status();
}

absl::StatusOr<grpc_server_credentials*> Transport(const Security& security) {
  if (security.tls_cert.empty())
    return grpc_insecure_server_credentials_create();

  RETURN_IF_ERROR(CheckFiles(security));
  const auto files = std::make_shared<tls::FileWatcherCertificateProvider>(
      security.tls_key, security.tls_cert, security.tls_client_ca,
      kCertificateReadingSeconds);
  ASSIGN_OR_RETURN(auto options,
                   tls::TlsServerCredentialsOptions::Create(files));
  if (!security.tls_client_ca.empty()) {
    options.set_root_certificate_provider(files);
    options.set_cert_request_type(
        GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc_tls_server_credentials_create(options.c_credentials_options());
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeCredentials(
    const Security& security, TokensPtr tokens) {
  ASSIGN_OR_RETURN(grpc_server_credentials * transport, Transport(security));
  return std::make_shared<Credentials>(transport, std::move(tokens));
}

}  // namespace convd
