#include "png.h"

#include <csetjmp>
#include <string>

#include "common/invalid.h"
#include "common/status_macros.h"
#include "pictures/formats.h"

namespace convd::pictures {
namespace {

// libpng reports an error by a long jump, which runs no destructor. So the
// library is called only within Try.
class PngReader {
 public:
  explicit PngReader(std::string_view file) : unread_(file) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  absl::Status Read(const PictureOptions& options, Stored& stored) {
    int passes = 0;
    RETURN_IF_ERROR(Try([&] {
      png_set_read_fn(png_, this, TakeBytes);
      // Text and profiles are compressed, and could be made to take long.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                  reinterpret_cast<png_const_bytep>("eXIf"), 1);
      png_read_info(png_, info_);
      png_set_expand(png_);
      options.keep_16_bits ? png_set_swap(png_) : png_set_scale_16(png_);
      if (options.colors != Colors::kAsStored) png_set_strip_alpha(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    }));
    const int64_t height = png_get_image_height(png_, info_);
    const bool is_deep = png_get_bit_depth(png_, info_) == 16;
    RETURN_IF_ERROR(Allocate({is_deep ? DataType::kUint16 : DataType::kUint8,
                              {height, png_get_image_width(png_, info_),
                               png_get_channels(png_, info_)}},
                             options, stored.picture));
    auto* samples = reinterpret_cast<png_bytep>(stored.picture.samples.data());
    const size_t row_bytes = png_get_rowbytes(png_, info_);
    RETURN_IF_ERROR(Try([&] {
      for (int64_t row = 0; row < passes * height; ++row)
        png_read_row(png_, samples + row % height * row_bytes, nullptr);
      png_read_end(png_, info_);
    }));
    png_bytep exif = nullptr;
    png_uint_32 exif_bytes = 0;
    if (png_get_eXIf_1(png_, info_, &exif_bytes, &exif) != 0) {
      stored.exif = kExifHeader;
      stored.exif.append(reinterpret_cast<const char*>(exif), exif_bytes);
    }
    return absl::OkStatus();
  }

 private:
  static void TakeBytes(png_structp png, png_bytep target, size_t count) {
    std::string_view& unread =
        static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it is cut short");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(target), count));
  }

  [[noreturn]] static void Fail(png_structp png, png_const_charp message) {
    static_cast<PngReader*>(png_get_error_ptr(png))->problem_ = message;
    png_longjmp(png, 1);
  }

  static void IgnoreWarning(png_structp /*png*/, png_const_charp /*message*/) {}

  // `calls` may have no variable with a destructor.
  absl::Status Try(const auto& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0)
      return Invalid("the PNG cannot be decoded: ", problem_);
    calls();
    return absl::OkStatus();
  }

  std::string_view unread_;
  std::string problem_;
  png_structp png_ =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail, IgnoreWarning);
  png_infop info_ = png_create_info_struct(png_);
};

}  // namespace

absl::Status ReadPng(std::string_view file, const PictureOptions& options,
                     Stored& stored) {
  return PngReader(file).Read(options, stored);
}

}  // namespace convd::pictures
