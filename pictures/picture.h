// Decodes JPEG and PNG files. Thread-safe, and safe for files from anyone.
#ifndef CONVD_PICTURES_PICTURE_H_
#define CONVD_PICTURES_PICTURE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/tensor.h"

namespace convd {

struct Picture {
  TensorDesc desc;      // uint8 or uint16 [height, width, channels].
  std::string samples;  // Little-endian.
};

enum class Colors : uint8_t {
  // Grey, grey and alpha, RGB, or RGB and alpha. A palette is looked up.
  kAsStored,
  // Both drop alpha, and convert as Pillow does.
  kGrey,
  kRgb,
};

struct PictureOptions {
  int64_t max_pixels = int64_t{1} << 26;
  // What a refusal calls `max_pixels`.
  std::string_view max_pixels_name = "the limit";
  Colors colors = Colors::kAsStored;
  // Otherwise a PNG's 16-bit samples are scaled to 8 bits.
  bool keep_16_bits = false;
  // If set, it is told the count of pixels before they are allocated, and may
  // refuse them.
  std::function<absl::Status(int64_t pixels)> admit;
};

// Whether `file` starts as a JPEG or a PNG does.
bool IsPicture(std::string_view file);

// The result is upright: it is turned as the file's EXIF orientation says.
// Gamma and color profiles are ignored. A file that is damaged or cut short
// gets INVALID_ARGUMENT, and one with too many pixels RESOURCE_EXHAUSTED.
absl::StatusOr<Picture> DecodePicture(std::string_view file,
                                      const PictureOptions& options = {});

// A rectangle of an upright picture, and the memory that is to take it.
struct PictureWindow {
  int64_t top = 0;
  int64_t left = 0;
  int64_t height = 0;
  int64_t width = 0;
  std::byte* samples = nullptr;  // Of its first row.
  int64_t row_bytes = 0;         // From one row to the next.
};

using WindowChooser = absl::FunctionRef<absl::StatusOr<PictureWindow>(
    int64_t height, int64_t width)>;

// Like DecodePicture, for the part that `choose` gives when it is told the
// picture's size. That part must lie within the picture. Most JPEGs take less
// time so, and no memory of their own. Damage below that part may go unseen,
// unless the file is cut short.
absl::Status DecodeWindow(std::string_view file, const PictureOptions& options,
                          WindowChooser choose);

}  // namespace convd

#endif  // CONVD_PICTURES_PICTURE_H_
