// Reads and writes TIFF files, with libtiff.
#ifndef CONVD_PICTURES_TIFF_H_
#define CONVD_PICTURES_TIFF_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/tensor.h"

namespace convd {

// Its axes are [pages, height, width, channels], or with `planar` [pages,
// channels, height, width]. One page or one channel has no axis.
struct Raster {
  TensorDesc desc;
  std::string data;  // Little-endian.
  bool has_channels = false;
  bool planar = false;
  bool rgb = false;  // The first three channels are colours.
  // The pages are of several kinds, such as channels and depths in turn.
  bool mixed_pages = false;
  std::string imagej;  // The lines by which ImageJ knows their order.
};

// Whether `start`, a file's first bytes, are those of a TIFF or a BigTIFF.
bool IsTiff(std::string_view start);

// Thumbnails are left out. All other pages must have one size and type.
// `max_bytes` bounds the result, and each buffer on the way.
absl::StatusOr<Raster> ReadTiff(const std::filesystem::path& path,
                                int64_t max_bytes = 8 * kMaxTensorElements);

// A file near 4 GiB or past it is a BigTIFF. `compress` takes Deflate.
absl::Status WriteTiff(const Raster& raster, const std::filesystem::path& path,
                       bool compress);

}  // namespace convd

#endif  // CONVD_PICTURES_TIFF_H_
