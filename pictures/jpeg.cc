#include <algorithm>
#include <csetjmp>
#include <cstdio>  // jpeglib.h needs it first.
#include <cstring>
#include <string>
#include <vector>

#include "common/invalid.h"
#include "common/status_macros.h"
#include "jpeglib.h"
#include "pictures/formats.h"

// Its numbers depend on the version, which jpeglib.h must have defined.
#include "jerror.h"

namespace convd::pictures {
namespace {

// Each scan of a progressive file costs a pass over the whole picture, and may
// take only a few bytes. Encoders write about ten.
constexpr int kMostScans = 100;
constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr std::string_view kEndMarker = "\xff\xd9";
// Colors are interpolated between neighbours, and the library takes the edges
// of a crop for the picture's.
constexpr int64_t kMarginPixels = 8;

// libjpeg reports an error by a long jump, which runs no destructor. So the
// library is called only within Try.
class JpegReader {
 public:
  JpegReader() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = Fail;
    errors_.emit_message = Warn;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  absl::Status Read(std::string_view file, const PictureOptions& options,
                    Stored& stored) {
    RETURN_IF_ERROR(ReadHeader(file));
    stored.exif = Exif();
    const bool is_cmyk = jpeg_.out_color_space == JCS_CMYK;
    const bool is_grey = jpeg_.out_color_space == JCS_GRAYSCALE;
    if (!is_cmyk && !is_grey) jpeg_.out_color_space = JCS_RGB;
    const int64_t width = jpeg_.image_width;
    const int64_t channels = is_grey ? 1 : 3;
    RETURN_IF_ERROR(
        Allocate({DataType::kUint8, {jpeg_.image_height, width, channels}},
                 options, stored.picture));
    auto* samples = reinterpret_cast<JSAMPLE*>(stored.picture.samples.data());
    std::vector<JSAMPLE> inks(is_cmyk ? 4 * width : 0);
    return Try([&] {
      jpeg_start_decompress(&jpeg_);
      while (jpeg_.output_scanline < jpeg_.output_height) {
        JSAMPLE* row = samples + jpeg_.output_scanline * width * channels;
        JSAMPLE* target = is_cmyk ? inks.data() : row;
        jpeg_read_scanlines(&jpeg_, &target, 1);
        if (is_cmyk) InksToRgb(inks, row);
      }
    });
  }

  absl::StatusOr<bool> ReadWindow(std::string_view file,
                                  const PictureOptions& options,
                                  WindowChooser choose) {
    RETURN_IF_ERROR(ReadHeader(file));
    const bool is_grey = jpeg_.out_color_space == JCS_GRAYSCALE;
    // The library's grey is not Pillow's.
    if (jpeg_.out_color_space == JCS_CMYK ||
        (options.colors == Colors::kGrey && !is_grey) ||
        OrientationOf(Exif()) != kUpright) {
      return false;
    }
    const int64_t channels = is_grey && options.colors != Colors::kRgb ? 1 : 3;
    if (channels == 3) jpeg_.out_color_space = JCS_RGB;
    const int64_t height = jpeg_.image_height;
    const int64_t width = jpeg_.image_width;
    RETURN_IF_ERROR(
        Admit({DataType::kUint8, {height, width, channels}}, options));
    // This reads all of a progressive file, so `choose` need not keep its
    // memory ready meanwhile.
    RETURN_IF_ERROR(Try([&] { jpeg_start_decompress(&jpeg_); }));
    ASSIGN_OR_RETURN(const PictureWindow window, choose(height, width));
    std::vector<JSAMPLE> row(width * channels);
    RETURN_IF_ERROR(Try([&] {
      CopyWindow(window, row.data());
      // Only the rest of its rows can tell whether such a file is cut short.
      if (!file.ends_with(kEndMarker)) ReadToTheEnd(row.data());
    }));
    return true;
  }

 private:
  absl::Status ReadHeader(std::string_view file) {
    return Try([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const JOCTET*>(file.data()),
                   file.size());
      jpeg_save_markers(&jpeg_, kExifMarker, UINT16_MAX);
      jpeg_read_header(&jpeg_, TRUE);
    });
  }

  // Above and beside the window, the library only reads past the compressed
  // blocks.
  void CopyWindow(const PictureWindow& window, JSAMPLE* row) {
    JDIMENSION left = std::max<int64_t>(window.left - kMarginPixels, 0);
    JDIMENSION width =
        std::min<int64_t>(window.left + window.width + kMarginPixels,
                          jpeg_.output_width) -
        left;
    jpeg_crop_scanline(&jpeg_, &left, &width);
    jpeg_skip_scanlines(&jpeg_, window.top);
    const int channels = jpeg_.output_components;
    for (int64_t y = 0; y < window.height; ++y) {
      jpeg_read_scanlines(&jpeg_, &row, 1);
      std::memcpy(window.samples + y * window.row_bytes,
                  row + (window.left - left) * channels,
                  window.width * channels);
    }
  }

  // A skip to the very end would read nothing.
  void ReadToTheEnd(JSAMPLE* row) {
    const JDIMENSION rest = jpeg_.output_height - jpeg_.output_scanline;
    if (rest == 0) return;
    jpeg_skip_scanlines(&jpeg_, rest - 1);
    jpeg_read_scanlines(&jpeg_, &row, 1);
  }

  static JpegReader& Of(j_common_ptr jpeg) {
    return *static_cast<JpegReader*>(jpeg->client_data);
  }

  [[noreturn]] static void Fail(j_common_ptr jpeg) {
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    Of(jpeg).problem_ = message;
    std::longjmp(Of(jpeg).on_error_, 1);
  }

  // After these warnings the library would make up pixels.
  static void Warn(j_common_ptr jpeg, int /*level*/) {
    const int code = jpeg->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
        code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) {
      Fail(jpeg);
    }
  }

  static void CountScans(j_common_ptr jpeg) {
    JpegReader& self = Of(jpeg);
    if (self.jpeg_.input_scan_number <= kMostScans) return;
    self.problem_ = absl::StrCat("it has more than ", kMostScans, " scans");
    std::longjmp(self.on_error_, 1);
  }

  // The inks are stored inverted, as Adobe's programs write them.
  static void InksToRgb(const std::vector<JSAMPLE>& inks, JSAMPLE* rgb) {
    for (size_t pixel = 0; pixel < inks.size(); pixel += 4) {
      for (size_t ink = 0; ink < 3; ++ink)
        *rgb++ = (inks[pixel + ink] * inks[pixel + 3] + 127) / 255;
    }
  }

  // `calls` may have no variable with a destructor.
  absl::Status Try(const auto& calls) {
    if (setjmp(on_error_) != 0)
      return Invalid("the JPEG cannot be decoded: ", problem_);
    calls();
    return absl::OkStatus();
  }

  std::string Exif() const {
    for (const jpeg_marker_struct* marker = jpeg_.marker_list;
         marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data),
                                  marker->data_length);
      if (data.starts_with(kExifHeader)) return std::string(data);
    }
    return "";
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = CountScans};
  std::jmp_buf on_error_{};
  std::string problem_;
};

}  // namespace

absl::Status ReadJpeg(std::string_view file, const PictureOptions& options,
                      Stored& stored) {
  return JpegReader().Read(file, options, stored);
}

absl::StatusOr<bool> ReadJpegWindow(std::string_view file,
                                    const PictureOptions& options,
                                    WindowChooser choose) {
  return JpegReader().ReadWindow(file, options, choose);
}

}  // namespace convd::pictures
