#include "server/rpc/call_token.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "grpcpp/support/server_interceptor.h"

namespace convd {
namespace {

namespace hooks = grpc::experimental;

std::string AuthorizationOf(const grpc::ServerContextBase& context) {
  const auto [first, end] =
      context.client_metadata().equal_range("authorization");
  if (first == end) return "";
  return {first->second.data(), first->second.size()};
}

class ReflectionInterceptor final : public hooks::Interceptor {
 public:
  ReflectionInterceptor(const Tokens& tokens, hooks::ServerRpcInfo& call)
      : tokens_(tokens), call_(call) {}

  void Intercept(hooks::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(
            hooks::InterceptionHookPoints::POST_RECV_MESSAGE)) {
      grpc::ServerContextBase& context = *call_.server_context();
      if (!tokens_.Check(call_.method(), AuthorizationOf(context)).ok()) {
        context.TryCancel();
      }
    }
    batch->Proceed();
  }

 private:
  const Tokens& tokens_;
  hooks::ServerRpcInfo& call_;
};

class ReflectionInterceptorFactory final
    : public hooks::ServerInterceptorFactoryInterface {
 public:
  explicit ReflectionInterceptorFactory(const Tokens& tokens)
      : tokens_(tokens) {}

  hooks::Interceptor* CreateServerInterceptor(
      hooks::ServerRpcInfo* call) override {
    const bool is_reflection =
        call->method() != nullptr &&
        absl::StartsWith(call->method(), "/grpc.reflection.");
    return is_reflection ? new ReflectionInterceptor(tokens_, *call) : nullptr;
  }

 private:
  const Tokens& tokens_;
};

}  // namespace

absl::Status CallToken::Authorize(const v1::RunRequest& request) const {
  if (!request.options().tune()) return absl::OkStatus();
  return tokens_.CheckAdmin("tune", AuthorizationOf(context_));
}

absl::Status CallToken::Authorize(const v1::RunManyRequest& request) const {
  absl::Status status;
  for (const v1::RunRequest& run : request.runs())
    status.Update(Authorize(run));
  return status;
}

absl::Status CallToken::Authorize(const v1::ExplainRequest& request) const {
  if (!request.has_graph()) return absl::OkStatus();
  return tokens_.CheckAdmin("explain a graph of its own",
                            AuthorizationOf(context_));
}

std::shared_ptr<void> CallToken::Watch(std::string_view rpc,
                                       Tokens::OnRevoked on_revoked) const {
  return tokens_.Watch(
      absl::StrCat(rpc.starts_with('/') ? "" : "/convd.v1.ConvService/", rpc),
      AuthorizationOf(context_), std::move(on_revoked));
}

void CheckTokensOfReflection(const Tokens& tokens,
                             grpc::ServerBuilder& builder) {
  if (!tokens.required()) return;
  std::vector<std::unique_ptr<hooks::ServerInterceptorFactoryInterface>> list;
  list.push_back(std::make_unique<ReflectionInterceptorFactory>(tokens));
  builder.experimental().SetInterceptorCreators(std::move(list));
}

}  // namespace convd
