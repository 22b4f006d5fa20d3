// Fuzzes the decoding of an HTTP body for inference, with its JSON, its binary
// tensors and its pictures, and the encoding of a reply that gives them back.
// The first two bytes stand for Inference-Header-Content-Length.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "absl/strings/str_replace.h"
#include "nlohmann/json.hpp"
#include "server/rest/request_body.h"
#include "server/rest/response_body.h"
#include "tests/fuzz/echo.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 2) return -1;
  const std::string_view body(reinterpret_cast<const char*>(data) + 2,
                              size - 2);
  const size_t split = std::min<size_t>(data[0] | data[1] << 8, body.size());
  auto request = convd::DecodeBody(
      {std::string(body.substr(0, split)), std::string(body.substr(split))});
  inference::ModelInferResponse response;
  if (!request.ok() || !convd::Echo(*request, response)) return 0;
  const convd::ResponseBody reply = convd::EncodeBody(*request, response);
  // The reply is JSON, but for the numbers that JSON lacks.
  const std::string json = absl::StrReplaceAll(
      reply.bytes.substr(0, reply.json_bytes.value_or(std::string::npos)),
      {{"NaN", "0"}, {"Infinity", "0"}});
  if (!nlohmann::json::accept(json)) std::abort();
  return 0;
}
