#include "pictures/png_writer.h"

#include <png.h>

#include <array>
#include <csetjmp>

#include "common/invalid.h"

namespace convd {
namespace {

constexpr std::array kColorTypes = {PNG_COLOR_TYPE_GRAY,
                                    PNG_COLOR_TYPE_GRAY_ALPHA,
                                    PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA};

void Append(png_structp png, png_bytep data, size_t size) {
  static_cast<std::string*>(png_get_io_ptr(png))
      ->append(reinterpret_cast<const char*>(data), size);
}

// libpng leaves it by longjmp, so it holds nothing that has a destructor.
bool Encode(png_structp png, png_infop info, const Picture& picture,
            std::string& file) {
  // NOLINTNEXTLINE(cert-err52-cpp,modernize-avoid-setjmp-longjmp)
  if (setjmp(png_jmpbuf(png)) != 0) return false;
  const Shape& shape = picture.desc.shape;
  png_set_write_fn(png, &file, Append, [](png_structp /*png*/) {});
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_set_IHDR(png, info, shape[1], shape[0], 8 * SizeOf(picture.desc.type),
               kColorTypes[shape[2] - 1], PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, info);
  png_set_swap(png);
  const size_t pitch = picture.samples.size() / shape[0];
  for (size_t at = 0; at < picture.samples.size(); at += pitch) {
    png_write_row(png, reinterpret_cast<png_const_bytep>(&picture.samples[at]));
  }
  png_write_end(png, nullptr);
  return true;
}

}  // namespace

absl::StatusOr<std::string> EncodePng(const Picture& picture) {
  png_structp png =
      png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  std::string file;
  const bool encoded = info != nullptr && Encode(png, info, picture, file);
  png_destroy_write_struct(&png, &info);
  if (!encoded) return Invalid("libpng cannot encode the picture");
  return file;
}

}  // namespace convd
