// Encodes PNG files, with libpng.
#ifndef CONVD_PICTURES_PNG_WRITER_H_
#define CONVD_PICTURES_PNG_WRITER_H_

#include <string>

#include "absl/status/statusor.h"
#include "pictures/picture.h"

namespace convd {

// The picture has 1 to 4 channels, which are stored as they are.
absl::StatusOr<std::string> EncodePng(const Picture& picture);

}  // namespace convd

#endif  // CONVD_PICTURES_PNG_WRITER_H_
