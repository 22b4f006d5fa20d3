// The parts of an upload whose sizes are known, and whose chunks may be cut
// anywhere.
#ifndef CONVD_SERVER_MODELS_UPLOAD_PARTS_H_
#define CONVD_SERVER_MODELS_UPLOAD_PARTS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "common/tensor.h"

namespace convd {

class UploadParts {
 public:
  // `data` is all of the part, or else empty until chunks fill it. `field`
  // names it in errors.
  absl::Status Expect(std::string field, TensorDesc desc, absl::Cord data = {});
  int64_t bytes() const { return bytes_; }  // Of all parts, once they are full.

  absl::Status Append(absl::Cord chunk);
  // Each part's data. An error says which one is short.
  absl::StatusOr<std::vector<absl::Cord>> Take() &&;

 private:
  struct Part {
    std::string field;
    TensorDesc desc;
    absl::Cord data;
  };

  std::vector<Part> parts_;
  size_t filling_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace convd

#endif  // CONVD_SERVER_MODELS_UPLOAD_PARTS_H_
