#include "server/cli/remote.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/invalid.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "server/base/text_file.h"
#include "server/base/token_file.h"

namespace convd {
namespace {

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

absl::StatusOr<client::Options> OptionsFor(const Remote& remote) {
  // A command makes one run, which would not repay the pinning of a region.
  client::Options options{.retries = 0, .shared_memory = false};
  if (remote.tls || !remote.tls_ca.empty() || !remote.tls_cert.empty()) {
    client::Tls& tls = options.tls.emplace();
    ASSIGN_OR_RETURN(tls.ca, ReadIfGiven(remote.tls_ca));
    ASSIGN_OR_RETURN(tls.cert, ReadIfGiven(remote.tls_cert));
    ASSIGN_OR_RETURN(tls.key, ReadIfGiven(remote.tls_key));
  }
  if (!remote.token_file.empty()) {
    ASSIGN_OR_RETURN(std::string token, ReadFirstToken(remote.token_file));
    options.token = [token = std::move(token)] { return token; };
  }
  return options;
}

absl::Status WithAdvice(const Remote& remote, absl::Status status) {
  if (!absl::IsUnavailable(status)) return status;
  return absl::UnavailableError(absl::StrCat(
      "no server answers at ", Quote(remote.server),
      "; start `convd serve`, or give --server (", status.message(), ")"));
}

}  // namespace

absl::Status WithClient(
    const Remote& remote,
    absl::FunctionRef<absl::Status(const client::Client&)> command) {
  ASSIGN_OR_RETURN(client::Options options, OptionsFor(remote));
  return WithAdvice(remote,
                    command(client::Client(remote.server, std::move(options))));
}

absl::Status WithConnection(
    const Remote& remote,
    absl::FunctionRef<absl::Status(client::Connection&)> command) {
  ASSIGN_OR_RETURN(client::Options options, OptionsFor(remote));
  client::Connection connection(remote.server, std::move(options));
  return WithAdvice(remote, command(connection));
}

}  // namespace convd
