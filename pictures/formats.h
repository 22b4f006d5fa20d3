// What picture.cc and the decoder of each format share.
#ifndef CONVD_PICTURES_FORMATS_H_
#define CONVD_PICTURES_FORMATS_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "pictures/picture.h"

namespace convd::pictures {

// What precedes the EXIF data in a JPEG's marker.
inline constexpr std::string_view kExifHeader("Exif\0\0", 6);

// A picture as its file has it.
struct Stored {
  Picture picture;
  std::string exif;  // From kExifHeader on. Empty if there is none.
};

inline constexpr int kUpright = 1;
// EXIF's number, from 1 to 8.
int OrientationOf(const std::string& exif);

// Checks the size against the options.
absl::Status Admit(const TensorDesc& desc, const PictureOptions& options);
// The same, and then it makes room for the picture.
absl::Status Allocate(TensorDesc desc, const PictureOptions& options,
                      Picture& picture);

absl::Status ReadJpeg(std::string_view file, const PictureOptions& options,
                      Stored& stored);
// False if the pixels need more than libjpeg does: a turn, or other colors.
// Only the header has then been read.
absl::StatusOr<bool> ReadJpegWindow(std::string_view file,
                                    const PictureOptions& options,
                                    WindowChooser choose);
absl::Status ReadPng(std::string_view file, const PictureOptions& options,
                     Stored& stored);

}  // namespace convd::pictures

#endif  // CONVD_PICTURES_FORMATS_H_
