#include "pictures/picture.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "common/invalid.h"
#include "common/status_macros.h"
#include "libexif/exif-data.h"
#include "pictures/formats.h"

namespace convd {
namespace {

constexpr std::string_view kJpegStart = "\xff\xd8\xff";
constexpr std::string_view kPngStart = "\x89PNG\r\n\x1a\n";

Picture Upright(Picture stored, int orientation) {
  if (orientation == pictures::kUpright) return stored;
  const Shape& shape = stored.desc.shape;
  const int64_t pixel_bytes = shape[2] * SizeOf(stored.desc.type);
  // Where the result's first pixel is stored, and the steps to its neighbours.
  int64_t first = 0;
  int64_t right = pixel_bytes;
  int64_t down = shape[1] * pixel_bytes;
  const auto reverse = [&](int64_t& step, int64_t size) {
    first += (size - 1) * step;
    step = -step;
  };
  if (orientation == 2 || orientation == 3 || orientation >= 7)
    reverse(right, shape[1]);
  if (orientation == 3 || orientation == 4 || orientation == 6 ||
      orientation == 7) {
    reverse(down, shape[0]);
  }
  Picture result{stored.desc, std::string(stored.samples.size(), '\0')};
  if (orientation >= 5) {
    std::swap(right, down);
    std::swap(result.desc.shape[0], result.desc.shape[1]);
  }
  char* to = result.samples.data();
  for (int64_t y = 0; y < result.desc.shape[0]; ++y) {
    for (int64_t x = 0; x < result.desc.shape[1]; ++x) {
      to = std::copy_n(&stored.samples[first + y * down + x * right],
                       pixel_bytes, to);
    }
  }
  return result;
}

// From grey to RGB, or back with the weights of ITU-R BT.601.
template <typename Sample>
Picture WithOtherColors(const Picture& picture) {
  const bool is_grey = picture.desc.shape[2] == 1;
  Picture result{picture.desc};
  result.desc.shape[2] = is_grey ? 3 : 1;
  result.samples.resize(result.desc.bytes());
  const auto* from = reinterpret_cast<const Sample*>(picture.samples.data());
  auto* to = reinterpret_cast<Sample*>(result.samples.data());
  const int64_t pixels = picture.desc.shape[0] * picture.desc.shape[1];
  for (int64_t i = 0; i < pixels; ++i) {
    if (is_grey) {
      std::fill_n(to + 3 * i, 3, from[i]);
    } else {
      const Sample* rgb = from + 3 * i;
      to[i] =
          (19595U * rgb[0] + 38470U * rgb[1] + 7471U * rgb[2] + 32768U) >> 16;
    }
  }
  return result;
}

}  // namespace

int pictures::OrientationOf(const std::string& exif) {
  if (exif.empty()) return kUpright;
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new(), exif_data_unref);
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(),
                      reinterpret_cast<const unsigned char*>(exif.data()),
                      exif.size());
  const ExifEntry* entry =
      exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2)
    return kUpright;
  const int orientation =
      exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : kUpright;
}

absl::Status pictures::Admit(const TensorDesc& desc,
                             const PictureOptions& options) {
  const int64_t pixels = desc.shape[0] * desc.shape[1];
  if (pixels > options.max_pixels) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the picture has ", desc.shape[1], " x ", desc.shape[0],
        " pixels, but ", options.max_pixels_name, " is ", options.max_pixels));
  }
  RETURN_IF_ERROR(ValidateTensor(desc, "the picture"));
  return options.admit ? options.admit(pixels) : absl::OkStatus();
}

absl::Status pictures::Allocate(TensorDesc desc, const PictureOptions& options,
                                Picture& picture) {
  RETURN_IF_ERROR(Admit(desc, options));
  picture.samples.resize(desc.bytes());
  picture.desc = std::move(desc);
  return absl::OkStatus();
}

bool IsPicture(std::string_view file) {
  return file.starts_with(kJpegStart) || file.starts_with(kPngStart);
}

absl::StatusOr<Picture> DecodePicture(std::string_view file,
                                      const PictureOptions& options) {
  if (!IsPicture(file)) return Invalid("the picture is neither JPEG nor PNG");
  pictures::Stored stored;
  RETURN_IF_ERROR(file.starts_with(kJpegStart)
                      ? pictures::ReadJpeg(file, options, stored)
                      : pictures::ReadPng(file, options, stored));
  Picture picture =
      Upright(std::move(stored.picture), pictures::OrientationOf(stored.exif));
  if (options.colors == Colors::kAsStored ||
      picture.desc.shape[2] == (options.colors == Colors::kGrey ? 1 : 3)) {
    return picture;
  }
  return picture.desc.type == DataType::kUint8
             ? WithOtherColors<uint8_t>(picture)
             : WithOtherColors<uint16_t>(picture);
}

absl::Status DecodeWindow(std::string_view file, const PictureOptions& options,
                          WindowChooser choose) {
  if (file.starts_with(kJpegStart)) {
    ASSIGN_OR_RETURN(const bool is_read,
                     pictures::ReadJpegWindow(file, options, choose));
    if (is_read) return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Picture picture, DecodePicture(file, options));
  const Shape& shape = picture.desc.shape;
  ASSIGN_OR_RETURN(const PictureWindow window, choose(shape[0], shape[1]));
  const int64_t pixel_bytes = shape[2] * SizeOf(picture.desc.type);
  for (int64_t y = 0; y < window.height; ++y) {
    const int64_t first = (window.top + y) * shape[1] + window.left;
    std::memcpy(window.samples + y * window.row_bytes,
                &picture.samples[first * pixel_bytes],
                window.width * pixel_bytes);
  }
  return absl::OkStatus();
}

}  // namespace convd
