// Fuzzes the readers of JPEG, PNG and TIFF files.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "pictures/picture.h"
#include "pictures/tiff.h"

namespace convd {
namespace {

constexpr int64_t kMostPixels = 1 << 14;
constexpr int64_t kMostTiffBytes = 1 << 18;

void ReadAsPicture(std::string_view file) {
  const PictureOptions options{.max_pixels = kMostPixels,
                               .colors = static_cast<Colors>(file.size() % 3),
                               .keep_16_bits = file.size() % 2 == 0};
  const auto whole = DecodePicture(file, options);
  if (whole.ok() && std::ssize(whole->samples) != whole->desc.bytes())
    std::abort();
  const int64_t pixel_bytes =
      whole.ok() ? whole->desc.shape[2] * SizeOf(whole->desc.type) : 8;
  std::vector<std::byte> samples;
  const auto middle = [&](int64_t height, int64_t width) {
    PictureWindow window{height / 3, width / 3, (height + 1) / 2,
                         (width + 1) / 2};
    window.row_bytes = window.width * pixel_bytes;
    samples.resize(window.height * window.row_bytes);
    window.samples = samples.data();
    return window;
  };
  if (!DecodeWindow(file, options, middle).ok() && whole.ok()) std::abort();
}

void ReadAsTiff(std::string_view bytes) {
  static const int file = memfd_create("tiff", MFD_CLOEXEC);
  if (ftruncate(file, 0) != 0 ||
      pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) {
    std::abort();
  }
  const auto raster =
      ReadTiff(absl::StrCat("/proc/self/fd/", file), kMostTiffBytes);
  if (raster.ok() && std::ssize(raster->data) != raster->desc.bytes())
    std::abort();
}

}  // namespace
}  // namespace convd

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  convd::IsTiff(file) ? convd::ReadAsTiff(file) : convd::ReadAsPicture(file);
  return 0;
}
