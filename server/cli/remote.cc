#include "server/cli/remote.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/invalid.h"
#include "common/status_macros.h"
#include "grpcpp/create_channel.h"
#include "server/base/text_file.h"
#include "server/base/token_file.h"

namespace convd {
namespace {

// gRPC's own token credentials work only with TLS; a proxy or loopback needs
// none.
class Bearer final : public grpc::MetadataCredentialsPlugin {
 public:
  explicit Bearer(std::string header) : header_(std::move(header)) {}

  bool IsBlocking() const override { return false; }
  grpc::Status GetMetadata(
      grpc::string_ref /*url*/, grpc::string_ref /*method*/,
      const grpc::AuthContext& /*context*/,
      std::multimap<std::string, std::string>* metadata) override {
    metadata->emplace("authorization", header_);
    return grpc::Status::OK;
  }

 private:
  const std::string header_;
};

absl::StatusOr<std::string> ReadIfGiven(const std::filesystem::path& path) {
  return path.empty() ? std::string() : ReadTextFile(path);
}

absl::StatusOr<std::string> ReadFirstToken(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  const std::vector<TokenLine> lines = ParseTokenLines(text);
  if (lines.empty()) return Invalid("--token-file has no token");
  const std::string& token = lines[0].words[0];
  if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
    return Invalid("line ", lines[0].number,
                   " of --token-file must be a token of ASCII characters");
  }
  return token;
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::Channel>> Connect(const Remote& remote) {
  auto credentials = grpc::InsecureChannelCredentials();
  if (remote.tls || !remote.tls_ca.empty() || !remote.tls_cert.empty()) {
    grpc::SslCredentialsOptions tls;
    ASSIGN_OR_RETURN(tls.pem_root_certs, ReadIfGiven(remote.tls_ca));
    ASSIGN_OR_RETURN(tls.pem_cert_chain, ReadIfGiven(remote.tls_cert));
    ASSIGN_OR_RETURN(tls.pem_private_key, ReadIfGiven(remote.tls_key));
    credentials = grpc::SslCredentials(tls);
  }
  if (!remote.token_file.empty()) {
    ASSIGN_OR_RETURN(const std::string token,
                     ReadFirstToken(remote.token_file));
    credentials = grpc::CompositeChannelCredentials(
        credentials,
        grpc::experimental::MetadataCredentialsFromPlugin(
            std::make_unique<Bearer>(absl::StrCat("Bearer ", token)),
            GRPC_SECURITY_NONE));
  }
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(remote.server, credentials, arguments);
}

}  // namespace convd
