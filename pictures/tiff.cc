#include "pictures/tiff.h"

#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/invalid.h"
#include "common/numbers.h"
#include "common/status_macros.h"

namespace convd {
namespace {

constexpr int64_t kLargestClassicBytes = 3'900'000'000;
constexpr int64_t kStripBytes = 1 << 20;

// An open file, and the first error that libtiff has reported of it.
class TiffFile {
 public:
  TiffFile(const std::filesystem::path& path, const char* mode,
           int64_t max_bytes = 0) {
    TIFFOpenOptions* options = TIFFOpenOptionsAlloc();
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, max_bytes);  // 0 is no limit.
    TIFFOpenOptionsSetErrorHandlerExtR(options, Note, &error_);
    TIFFOpenOptionsSetWarningHandlerExtR(options, Note, nullptr);
    tiff_.reset(TIFFOpenExt(path.c_str(), mode, options));
    TIFFOpenOptionsFree(options);
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }

  // An error if `succeeded` is false, or libtiff has reported one.
  absl::Status Check(bool succeeded = true) const {
    if (succeeded && tiff_ && error_.empty()) return absl::OkStatus();
    return Invalid("libtiff: ",
                   error_.empty() ? "the file is damaged" : error_);
  }

  template <typename T>
  T Field(uint32_t tag, T absent = {}) const {
    TIFFGetFieldDefaulted(get(), tag, &absent);
    return absent;
  }

 private:
  static int Note(TIFF* /*tiff*/, void* error, const char* /*module*/,
                  const char* format, va_list arguments) {
    auto* first = static_cast<std::string*>(error);
    if (first != nullptr && first->empty()) {
      std::array<char, 256> text;
      (void)std::vsnprintf(text.data(), text.size(), format, arguments);
      *first = text.data();
    }
    return 1;
  }

  std::string error_;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

uint16_t SampleFormatOf(DataType type) {
  return IsReal(type)     ? SAMPLEFORMAT_IEEEFP
         : IsSigned(type) ? SAMPLEFORMAT_INT
                          : SAMPLEFORMAT_UINT;
}

struct Page {
  DataType type = DataType::kUint8;
  int bits = 8;  // Fewer than the type's are packed.
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 1;
  bool planar = false;
  uint16_t photometric = PHOTOMETRIC_MINISBLACK;

  int64_t planes() const { return planar ? channels : 1; }
  int64_t samples() const { return planar ? 1 : channels; }  // Of a pixel.
  bool operator==(const Page&) const = default;
};

bool HasGreyRamp(const TiffFile& file, int bits) {
  std::array<uint16_t*, 3> colors = {};
  if (bits > 16 || TIFFGetField(file.get(), TIFFTAG_COLORMAP, colors.data(),
                                &colors[1], &colors[2]) == 0) {
    return false;
  }
  return std::ranges::all_of(colors, [&](const uint16_t* levels) {
    for (int i = 0; i < 1 << bits; ++i) {
      if (levels[i] >> (16 - bits) != i) return false;
    }
    return true;
  });
}

absl::StatusOr<Page> DescribePage(const TiffFile& file) {
  Page page{.bits = file.Field<uint16_t>(TIFFTAG_BITSPERSAMPLE),
            .height = file.Field<uint32_t>(TIFFTAG_IMAGELENGTH),
            .width = file.Field<uint32_t>(TIFFTAG_IMAGEWIDTH),
            .channels = file.Field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL),
            .photometric = file.Field<uint16_t>(TIFFTAG_PHOTOMETRIC,
                                                PHOTOMETRIC_MINISBLACK)};
  page.planar =
      page.channels > 1 &&
      file.Field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  if (page.photometric == PHOTOMETRIC_YCBCR &&
      file.Field<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG) {
    TIFFSetField(file.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    page.photometric = PHOTOMETRIC_RGB;
  }
  if (page.photometric == PHOTOMETRIC_PALETTE && HasGreyRamp(file, page.bits)) {
    page.photometric = PHOTOMETRIC_MINISBLACK;
  }
  if (page.photometric > PHOTOMETRIC_RGB) {
    return Invalid("it has a colour palette, or is in CMYK, YCbCr or Lab ",
                   "(photometric ", page.photometric,
                   "): save it as greyscale or RGB");
  }
  const auto format = file.Field<uint16_t>(TIFFTAG_SAMPLEFORMAT);
  const bool packed = format == SAMPLEFORMAT_UINT && page.bits < 16;
  const int bits = packed ? (page.bits + 7) / 8 * 8 : page.bits;
  const auto* row = std::ranges::find_if(kTypes, [&](const TypeTraits& type) {
    return SampleFormatOf(type.type) == format && 8 * type.bytes == bits;
  });
  if (row == kTypes.end()) {
    return Invalid("its samples have ", page.bits, " bits of format ", format,
                   ", but must be integers or real floats");
  }
  page.type = row->type;
  return page;
}

// Copies `count` samples of a row, which may be packed.
void Unpack(const Page& page, const uint8_t* from, int64_t count, char* to) {
  const int64_t bytes = count * SizeOf(page.type);
  if (page.bits == 8 * SizeOf(page.type)) {
    std::memcpy(to, from, bytes);
  } else {
    for (int64_t i = 0, bit = 0; i < count; ++i) {
      int64_t value = 0;
      for (const int64_t end = bit + page.bits; bit < end; ++bit) {
        value = 2 * value + ((from[bit / 8] >> (7 - bit % 8)) & 1);
      }
      SetInteger({to, to + bytes}, page.type, i, value);
    }
  }
  if (page.photometric != PHOTOMETRIC_MINISWHITE || page.bits > 16 ||
      SampleFormatOf(page.type) != SAMPLEFORMAT_UINT) {
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    SetInteger(
        {to, to + bytes}, page.type, i,
        (1 << page.bits) - 1 - IntegerAt({to, to + bytes}, page.type, i));
  }
}

// A strip is read as a tile of the page's width.
absl::Status ReadPage(const TiffFile& file, const Page& page, int64_t max_bytes,
                      char* data) {
  TIFF* tiff = file.get();
  const bool tiled = TIFFIsTiled(tiff) != 0;
  const int64_t height = std::min<int64_t>(
      file.Field<uint32_t>(tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP),
      page.height);
  const int64_t width =
      tiled ? file.Field<uint32_t>(TIFFTAG_TILEWIDTH) : page.width;
  const int64_t pitch = tiled ? TIFFTileRowSize(tiff) : TIFFScanlineSize(tiff);
  const int64_t block_bytes = tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff);
  RETURN_IF_ERROR(
      file.Check(height > 0 && width > 0 && block_bytes <= max_bytes &&
                 pitch >= (width * page.samples() * page.bits + 7) / 8 &&
                 block_bytes / height >= pitch));
  if (file.Field<uint32_t>(TIFFTAG_IMAGEDEPTH, 1) > 1) {
    return Invalid("it is a volume of 3-D tiles: save it as pages");
  }
  const std::unique_ptr<uint8_t[]> block(new uint8_t[block_bytes]);
  const int64_t pixel_bytes = page.samples() * SizeOf(page.type);
  uint32_t index = 0;
  for (int64_t plane = 0; plane < page.planes(); ++plane) {
    for (int64_t top = 0; top < page.height; top += height) {
      const int64_t rows = std::min(height, page.height - top);
      for (int64_t left = 0; left < page.width; left += width) {
        const auto read = tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
        RETURN_IF_ERROR(
            file.Check(read(tiff, index++, block.get(), -1) >= rows * pitch));
        for (int64_t row = 0; row < rows; ++row) {
          const int64_t pixel =
              (plane * page.height + top + row) * page.width + left;
          Unpack(page, &block[row * pitch],
                 std::min(width, page.width - left) * page.samples(),
                 data + pixel * pixel_bytes);
        }
      }
    }
  }
  return absl::OkStatus();
}

// The number that follows `key`, or 1.
int64_t NumberAfter(std::string_view text, std::string_view key) {
  const size_t at = text.find(key);
  if (at == std::string_view::npos) return 1;
  text.remove_prefix(at + key.size());
  int64_t number = 1;
  return absl::SimpleAtoi(text.substr(0, text.find_first_not_of("0123456789")),
                          &number)
             ? number
             : 1;
}

// Reads what ImageJ, OME or tifffile say of the order of the pages.
absl::Status ReadDescription(std::string_view text, int64_t pages,
                             Raster& raster) {
  const auto mixes = [&](std::string_view channels, std::string_view depths,
                         std::string_view times) {
    return pages > 1 &&
           ((NumberAfter(text, channels) > 1 && !raster.has_channels) ||
            (NumberAfter(text, depths) > 1 && NumberAfter(text, times) > 1));
  };
  if (text.starts_with("ImageJ=")) {
    if (const int64_t images = NumberAfter(text, "images="); images > pages) {
      return Invalid("ImageJ has listed only ", pages, " of its ", images,
                     " pages: save it as a BigTIFF");
    }
    raster.mixed_pages = mixes("channels=", "slices=", "frames=");
    for (const std::string_view line : absl::StrSplit(text, '\n')) {
      // The range to display is that of the old values.
      if (line.starts_with("min=") || line.starts_with("max=")) continue;
      if (!line.empty()) absl::StrAppend(&raster.imagej, line, "\n");
    }
  } else if (absl::StrContains(text, "<OME")) {
    raster.mixed_pages = mixes("SizeC=\"", "SizeZ=\"", "SizeT=\"");
  } else if (text.starts_with("{\"shape\": [")) {
    const std::vector<std::string_view> sizes =
        absl::StrSplit(text.substr(0, text.find(']')).substr(11), ", ");
    raster.mixed_pages = std::ssize(sizes) - std::ranges::count(sizes, "1") >
                         std::ssize(raster.desc.shape);
  }
  return absl::OkStatus();
}

}  // namespace

bool IsTiff(std::string_view start) {
  using std::operator""sv;
  return std::ranges::any_of(
      std::array{"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv},
      [&](std::string_view magic) { return start.starts_with(magic); });
}

absl::StatusOr<Raster> ReadTiff(const std::filesystem::path& path,
                                int64_t max_bytes) {
  const TiffFile file(path, "rm", max_bytes);
  RETURN_IF_ERROR(file.Check());
  const std::string description =
      file.Field<const char*>(TIFFTAG_IMAGEDESCRIPTION, "");
  Raster raster;
  Page first;
  int64_t pages = 0;
  do {
    if ((file.Field<uint32_t>(TIFFTAG_SUBFILETYPE) &
         (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0) {
      continue;
    }
    ASSIGN_OR_RETURN(const Page page, DescribePage(file));
    if (++pages == 1) first = page;
    if (page != first) {
      return Invalid("page ", pages, " differs from page 1 in size or type");
    }
    raster.desc = {
        page.type,
        {pages, page.planes(), page.height, page.width, page.samples()}};
    RETURN_IF_ERROR(ValidateTensor(raster.desc, "image"));
    if (raster.desc.bytes() > max_bytes)
      return Invalid("its pixels take more than ", max_bytes, " bytes");
    const size_t start = raster.data.size();
    raster.data.resize(raster.desc.bytes());
    RETURN_IF_ERROR(ReadPage(file, page, max_bytes, &raster.data[start]));
  } while (TIFFReadDirectory(file.get()) != 0);
  RETURN_IF_ERROR(file.Check(pages > 0));
  Shape& shape = raster.desc.shape;
  for (const int axis : {4, 1, 0}) {
    if (shape[axis] == 1) shape.erase(shape.begin() + axis);
  }
  raster.has_channels = first.channels > 1;
  raster.planar = first.planar;
  raster.rgb = first.photometric == PHOTOMETRIC_RGB;
  RETURN_IF_ERROR(ReadDescription(description, pages, raster));
  return raster;
}

absl::Status WriteTiff(const Raster& raster, const std::filesystem::path& path,
                       bool compress) {
  Shape shape = raster.desc.shape;
  const auto take_last = [&] {
    if (shape.empty()) return int64_t{1};
    const int64_t size = shape.back();
    shape.pop_back();
    return size;
  };
  Page page{.type = raster.desc.type, .planar = raster.planar};
  if (raster.has_channels && !raster.planar) page.channels = take_last();
  page.width = take_last();
  page.height = take_last();
  if (raster.planar) page.channels = take_last();
  const int64_t pitch = page.width * page.samples() * SizeOf(page.type);
  const int64_t rows = std::clamp<int64_t>(kStripBytes / pitch, 1, page.height);
  const bool rgb = raster.rgb && page.channels >= 3;
  const std::vector<uint16_t> extra(page.channels - (rgb ? 3 : 1),
                                    EXTRASAMPLE_UNSPECIFIED);

  const TiffFile file(
      path, std::ssize(raster.data) > kLargestClassicBytes ? "w8" : "w");
  RETURN_IF_ERROR(file.Check());
  TIFF* tiff = file.get();
  if (!raster.imagej.empty()) {
    TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, raster.imagej.c_str());
  }
  for (std::string_view left = raster.data; !left.empty();) {
    for (const auto& [tag, value] : std::to_array<std::pair<int, int64_t>>({
             {TIFFTAG_IMAGEWIDTH, page.width},
             {TIFFTAG_IMAGELENGTH, page.height},
             {TIFFTAG_SAMPLESPERPIXEL, page.channels},
             {TIFFTAG_BITSPERSAMPLE, 8 * SizeOf(page.type)},
             {TIFFTAG_SAMPLEFORMAT, SampleFormatOf(page.type)},
             {TIFFTAG_PHOTOMETRIC,
              rgb ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK},
             {TIFFTAG_PLANARCONFIG,
              page.planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG},
             {TIFFTAG_COMPRESSION,
              compress ? COMPRESSION_ADOBE_DEFLATE : COMPRESSION_NONE},
             {TIFFTAG_ROWSPERSTRIP, rows},
         })) {
      TIFFSetField(tiff, tag, static_cast<uint32_t>(value));
    }
    if (!extra.empty()) {
      TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, static_cast<int>(extra.size()),
                   extra.data());
    }
    uint32_t index = 0;
    for (int64_t plane = 0; plane < page.planes(); ++plane) {
      for (int64_t top = 0; top < page.height; top += rows) {
        // libtiff may change the bytes that it encodes.
        std::string strip(
            left.substr(0, std::min(rows, page.height - top) * pitch));
        left.remove_prefix(strip.size());
        RETURN_IF_ERROR(
            file.Check(TIFFWriteEncodedStrip(tiff, index++, strip.data(),
                                             std::ssize(strip)) >= 0));
      }
    }
    RETURN_IF_ERROR(file.Check(TIFFWriteDirectory(tiff) != 0));
  }
  return absl::OkStatus();
}

}  // namespace convd
