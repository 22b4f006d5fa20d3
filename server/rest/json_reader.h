// Parses the JSON of an inference request.
#ifndef CONVD_SERVER_REST_JSON_READER_H_
#define CONVD_SERVER_REST_JSON_READER_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"

namespace convd {

// The "data" of one input, flattened.
struct JsonData {
  std::vector<double> numbers;  // true and false are 1 and 0.
  // By index, the bits of each integer that its double rounds.
  std::map<size_t, uint64_t> exact;
  // What each string means in base64, as the contents of a BYTES tensor.
  std::string files;
};

struct JsonRequest {
  nlohmann::json tree;              // With null for the "data" of each input.
  std::map<size_t, JsonData> data;  // By the input's index.
};

// A tree takes many times the room of its text, so the tensors stay out of it,
// and the rest has limits on its size and its depth.
absl::StatusOr<JsonRequest> ReadJsonRequest(std::string_view text);

}  // namespace convd

#endif  // CONVD_SERVER_REST_JSON_READER_H_
