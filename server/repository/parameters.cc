#include "server/repository/parameters.h"

#include <cmath>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/invalid.h"
#include "common/quote.h"
#include "common/status_macros.h"

namespace convd {
namespace {

constexpr int64_t kLargestSide = 1 << 15;

// Each error completes "the parameter KEY is VALUE, but ...".

absl::StatusOr<bool> ParseBool(std::string_view text) {
  if (bool value = false; absl::SimpleAtob(text, &value)) return value;
  return Invalid("must be true or false");
}

// Whether `text` is the second choice.
absl::StatusOr<bool> ParseChoice(std::string_view text, std::string_view first,
                                 std::string_view second) {
  if (absl::EqualsIgnoreCase(text, first)) return false;
  if (absl::EqualsIgnoreCase(text, second)) return true;
  return Invalid("must be ", first, " or ", second);
}

absl::StatusOr<float> ParseNumber(std::string_view text) {
  if (float value = 0; absl::SimpleAtof(text, &value) && std::isfinite(value))
    return value;
  return Invalid(Quote(text), " is not a number such as 0.5");
}

// As Python prints a list or a tuple, or with no brackets or commas.
absl::Status ParseNumbers(std::string_view text,
                          google::protobuf::RepeatedField<float>& numbers) {
  for (const std::string_view word :
       absl::StrSplit(text, absl::ByAnyChar("[](), \t"), absl::SkipEmpty())) {
    ASSIGN_OR_RETURN(*numbers.Add(), ParseNumber(word));
  }
  return numbers.empty() ? Invalid("must have a number") : absl::OkStatus();
}

absl::StatusOr<PictureSize> ParseSize(std::string_view text) {
  const std::vector<std::string_view> sides =
      absl::StrSplit(text, absl::MaxSplits('x', 1));
  const auto parse = [](std::string_view side, int64_t& value) {
    return absl::SimpleAtoi(side, &value) && value >= 1 &&
           value <= kLargestSide;
  };
  PictureSize size;
  if (parse(sides.front(), size.height) && parse(sides.back(), size.width))
    return size;
  return Invalid("must be SIZE or HEIGHTxWIDTH, each from 1 to ", kLargestSide);
}

// The first of these options makes the input take uint8 pixels.
v1::ImageInput& ImageOf(ModelParameters& parameters) {
  v1::Onnx& options = parameters.import_options;
  if (options.images().empty())
    options.add_images()->set_layout(v1::LAYOUT_NHWC);
  return *options.mutable_images(0);
}

absl::Status SetImageOption(std::string_view key, std::string_view text,
                            ModelParameters& to) {
  if (key == "image_mean")
    return ParseNumbers(text, *ImageOf(to).mutable_mean());
  if (key == "image_std") return ParseNumbers(text, *ImageOf(to).mutable_std());
  if (key == "image_scale") {
    ASSIGN_OR_RETURN(const float scale, ParseNumber(text));
    ImageOf(to).set_scale(scale);
  } else if (key == "image_layout") {
    ASSIGN_OR_RETURN(const bool is_nchw, ParseChoice(text, "NHWC", "NCHW"));
    ImageOf(to).set_layout(is_nchw ? v1::LAYOUT_NCHW : v1::LAYOUT_NHWC);
  } else if (key == "image_input") {
    to.image_input = text;
  } else if (key == "image_resize") {
    ASSIGN_OR_RETURN(to.resize, ParseSize(text));
    to.stretch = absl::StrContains(text, 'x');
  } else if (key == "image_crop") {
    ASSIGN_OR_RETURN(to.crop, ParseSize(text));
  } else if (key == "image_interpolation") {
    ASSIGN_OR_RETURN(to.bicubic, ParseChoice(text, "bilinear", "bicubic"));
  } else {
    return Invalid(
        "the keys for images are image_mean, image_std, image_scale, "
        "image_layout, image_input, image_resize, image_crop and "
        "image_interpolation");
  }
  return absl::OkStatus();
}

absl::Status SetOption(const std::string& key, std::string_view text,
                       ModelParameters& to) {
  if (absl::StartsWithIgnoreCase(key, "image_"))
    return SetImageOption(key, text, to);
  if (key == "float16") {
    ASSIGN_OR_RETURN(const bool on, ParseBool(text));
    to.import_options.set_compute_float16(on);
  } else if (key == "fast_math") {
    ASSIGN_OR_RETURN(const bool on, ParseBool(text));
    to.import_options.set_fast_math(on);
  } else if (key == "tune") {
    to.tuned_shapes =
        absl::StrSplit(text, absl::ByAnyChar("; \t"), absl::SkipEmpty());
  } else {
    to.foreign_keys.push_back(key);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ModelParameters> ParseParameters(
    const std::map<std::string, std::string>& parameters) {
  ModelParameters result;
  for (const auto& [key, value] : parameters) {
    const absl::Status status =
        SetOption(key, absl::StripAsciiWhitespace(value), result);
    if (!status.ok()) {
      return Invalid("the parameter ", Quote(key), " is ", Quote(value),
                     ", but ", status.message());
    }
  }
  for (v1::ImageInput& image : *result.import_options.mutable_images())
    image.set_name(result.image_input);
  return result;
}

}  // namespace convd
