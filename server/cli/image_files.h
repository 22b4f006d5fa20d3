// The files that `convd convolve` and `convd deconvolve` read and write.
#ifndef CONVD_SERVER_CLI_IMAGE_FILES_H_
#define CONVD_SERVER_CLI_IMAGE_FILES_H_

#include <filesystem>
#include <optional>

#include "absl/status/statusor.h"
#include "pictures/tiff.h"

namespace convd {

struct ImageFile : Raster {
  // The file says which axes are rows and columns, as an .npy does not.
  bool is_picture = true;
};

// A TIFF, a PNG, a JPEG or an .npy, whatever its name.
absl::StatusOr<ImageFile> ReadImageFile(const std::filesystem::path& path);

struct ImageTarget {
  std::filesystem::path path;  // Its ending gives the format.
  std::optional<DataType> type;
  bool clip = false;
  bool compress = false;
};

// Refuses, before any work, a target that cannot take a result like `image`.
// A PNG without a type gets the image's.
absl::Status PrepareTarget(const ImageFile& image, ImageTarget& target);

// Rounds to an integer type. Values beyond the type's range are refused unless
// the target clips. A file that is there is replaced only by a whole one.
absl::Status WriteImageFile(Raster image, const ImageTarget& target);

}  // namespace convd

#endif  // CONVD_SERVER_CLI_IMAGE_FILES_H_
