#include "server/cli/image_files.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <limits>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/invalid.h"
#include "common/numbers.h"
#include "common/quote.h"
#include "common/read_file.h"
#include "common/status_macros.h"
#include "pictures/png_writer.h"
#include "server/cli/npy.h"
#include "server/cli/output.h"

namespace convd {
namespace {

enum class Format : uint8_t { kTiff, kPng, kNpy };

absl::StatusOr<Format> FormatOf(const std::filesystem::path& path) {
  const std::string ending = absl::AsciiStrToLower(path.extension().string());
  if (ending == ".tif" || ending == ".tiff") return Format::kTiff;
  if (ending == ".png") return Format::kPng;
  if (ending == ".npy") return Format::kNpy;
  return Invalid("the output's name must end in .tif, .tiff, .png or .npy");
}

absl::Status About(const std::filesystem::path& path,
                   const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(),
          absl::StrCat(Quote(path.string()), ": ", status.message())};
}

// An alpha channel says nothing where all is opaque, and is dropped.
absl::StatusOr<ImageFile> FromPicture(Picture picture) {
  ImageFile image{{std::move(picture.desc), std::move(picture.samples)}};
  int64_t& channels = image.desc.shape.back();
  if (channels % 2 == 0) {
    const int64_t size = SizeOf(image.desc.type);
    const int64_t colors = --channels * size;
    std::string opaque;
    for (std::string_view rest = image.data; !rest.empty();
         rest.remove_prefix(colors + size)) {
      if (rest.substr(colors, size).find_first_not_of('\xff') !=
          std::string_view::npos) {
        return Invalid(
            "it has translucent pixels, whose colours would spread as if they "
            "were opaque: flatten it first");
      }
      opaque += rest.substr(0, colors);
    }
    image.data = std::move(opaque);
  }
  image.rgb = image.has_channels = channels > 1;
  if (!image.has_channels) image.desc.shape.pop_back();
  return image;
}

absl::StatusOr<ImageFile> Decode(const std::filesystem::path& path) {
  std::string start(4, '\0');
  if (access(path.c_str(), R_OK) != 0) {
    return absl::ErrnoToStatus(errno, "cannot read it");
  }
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  if (IsTiff(start)) {
    ASSIGN_OR_RETURN(Raster raster, ReadTiff(path));
    return ImageFile{std::move(raster)};
  }
  ASSIGN_OR_RETURN(const std::string file, ReadFile(path));
  if (IsPicture(file)) {
    ASSIGN_OR_RETURN(Picture picture,
                     DecodePicture(file, {.max_pixels = kMaxTensorElements / 4,
                                          .keep_16_bits = true}));
    return FromPicture(std::move(picture));
  }
  if (!file.starts_with("\x93NUMPY")) {
    return Invalid("it is not a TIFF, PNG, JPEG or .npy file");
  }
  ASSIGN_OR_RETURN(Array array, ParseNpy(file));
  return ImageFile{{std::move(array.desc), std::move(array.data)}, false};
}

absl::Status Convert(Raster& image, DataType type, bool clip) {
  if (type == image.desc.type) return absl::OkStatus();
  const auto [low, high] = RangeOf(type);  // If it is of integers.
  std::string data(image.desc.elements() * SizeOf(type), '\0');
  int64_t outside = 0;
  double least = std::numeric_limits<double>::infinity();
  double greatest = -least;
  for (int64_t i = 0, count = image.desc.elements(); i < count; ++i) {
    const double exact = NumberAt(image.data, image.desc.type, i);
    const double value = IsReal(type) ? exact : std::nearbyint(exact);
    SetNumber(data, type, i, value);
    const bool fits =
        IsReal(type) ? std::isinf(NumberAt(data, type, i)) == std::isinf(value)
                     : value >= low && value <= high;
    outside += fits ? 0 : 1;
    least = std::fmin(least, exact);
    greatest = std::fmax(greatest, exact);
  }
  if (outside > 0 && !clip) {
    return Invalid(
        outside, " values do not fit ", Name(type),
        ", since the result runs from ", least, " to ", greatest,
        " or has NaN: write floats to a .tif or .npy, or pass --clip");
  }
  image.desc.type = type;
  image.data = std::move(data);
  return absl::OkStatus();
}

absl::Status Encode(Raster image, const ImageTarget& target,
                    const std::filesystem::path& path) {
  RETURN_IF_ERROR(
      Convert(image, target.type.value_or(image.desc.type), target.clip));
  ASSIGN_OR_RETURN(const Format format, FormatOf(target.path));
  if (format == Format::kTiff) return WriteTiff(image, path, target.compress);
  if (format == Format::kNpy) {
    return WriteFile(path, {absl::Cord(NpyHeader(image.desc)),
                            absl::Cord(std::move(image.data))});
  }
  if (!image.has_channels) image.desc.shape.push_back(1);
  if (image.desc.shape.size() != 3) {
    return Invalid("a PNG cannot hold the result of a bank of kernels");
  }
  ASSIGN_OR_RETURN(std::string file,
                   EncodePng({image.desc, std::move(image.data)}));
  return WriteFile(path, {absl::Cord(std::move(file))});
}

absl::Status CheckTarget(const ImageFile& image, ImageTarget& target) {
  ASSIGN_OR_RETURN(const Format format, FormatOf(target.path));
  const std::filesystem::path folder = target.path.parent_path() / ".";
  if (access(folder.c_str(), W_OK) != 0) {
    return absl::ErrnoToStatus(errno, "cannot write in its folder");
  }
  if (target.compress && format != Format::kTiff) {
    return Invalid("--compress is only for TIFF");
  }
  if (format != Format::kPng) return absl::OkStatus();
  const Shape& shape = image.desc.shape;
  if (shape.size() != (image.has_channels ? 3 : 2) || image.planar ||
      (image.has_channels && shape.back() != 3)) {
    return Invalid("a PNG holds one grey or RGB picture, and the image is ",
                   ToString(shape), ": write a .tif or .npy");
  }
  target.type = target.type.value_or(image.desc.type);
  if (target.type != DataType::kUint8 && target.type != DataType::kUint16) {
    return Invalid("a PNG holds no ", Name(*target.type),
                   ": write a .tif or .npy, or pass --dtype uint8 or uint16");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ImageFile> ReadImageFile(const std::filesystem::path& path) {
  absl::StatusOr<ImageFile> image = Decode(path);
  RETURN_IF_ERROR(About(path, image.status()));
  return image;
}

absl::Status PrepareTarget(const ImageFile& image, ImageTarget& target) {
  return About(target.path, CheckTarget(image, target));
}

absl::Status WriteImageFile(Raster image, const ImageTarget& target) {
  std::filesystem::path draft = target.path;
  draft += absl::StrCat(".", getpid(), ".part");
  absl::Status status = Encode(std::move(image), target, draft);
  if (status.ok() && rename(draft.c_str(), target.path.c_str()) != 0) {
    status = absl::ErrnoToStatus(errno, "cannot write it");
  }
  if (!status.ok()) unlink(draft.c_str());
  return About(target.path, status);
}

}  // namespace convd
