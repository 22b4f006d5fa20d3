#include "pictures/picture.h"

#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "jpeglib.h"
#include "png.h"

namespace convd {
namespace {

using ::testing::HasSubstr;

// `format` is one of libpng's PNG_FORMAT_*.
std::string Png(int height, int width, png_uint_32 format,
                const std::string& samples) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(width),
                  .height = static_cast<png_uint_32>(height),
                  .format = format};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  png_image_write_to_memory(&image, file.data(), &size, 0, samples.data(), 0,
                            nullptr);
  return file.substr(0, size);
}

struct JpegSettings {
  int across = 1;  // The sampling factors of the first component.
  int down = 1;
  bool progressive = false;
  int restart_interval = 0;
  char orientation = 1;
};

std::string Jpeg(Picture picture, const JpegSettings& settings) {
  const Shape& shape = picture.desc.shape;
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* bytes = nullptr;
  size_t size = 0;
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_height = shape[0];
  jpeg.image_width = shape[1];
  jpeg.input_components = static_cast<int>(shape[2]);
  jpeg.in_color_space = shape[2] == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 100, TRUE);
  jpeg.comp_info[0].h_samp_factor = settings.across;
  jpeg.comp_info[0].v_samp_factor = settings.down;
  jpeg.restart_interval = settings.restart_interval;
  if (settings.progressive) jpeg_simple_progression(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  std::string exif(
      "Exif\0\0II*\0\10\0\0\0\1\0\x12\1\3\0\1\0\0\0?\0\0\0\0\0\0\0", 32);
  exif[exif.find('?')] = settings.orientation;
  jpeg_write_marker(&jpeg, JPEG_APP0 + 1,
                    reinterpret_cast<const JOCTET*>(exif.data()), exif.size());
  for (int y = 0; y < shape[0]; ++y) {
    auto* row =
        reinterpret_cast<JSAMPLE*>(&picture.samples[y * shape[1] * shape[2]]);
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  std::string file(reinterpret_cast<char*>(bytes), size);
  jpeg_destroy_compress(&jpeg);
  std::free(bytes);
  return file;
}

// A grey picture of 2 x 3 blocks, whose values are 0, 40, ... 200.
std::string BlockJpeg(char orientation) {
  Picture picture{{DataType::kUint8, {16, 24, 1}}};
  for (int y = 0; y < 16; ++y) {
    for (int x = 0; x < 24; ++x)
      picture.samples += static_cast<char>(40 * (y / 8 * 3 + x / 8));
  }
  return Jpeg(picture, {.orientation = orientation});
}

Picture Noise(const Shape& shape, std::mt19937& random) {
  Picture picture{{DataType::kUint8, shape}};
  while (std::ssize(picture.samples) < picture.desc.bytes())
    picture.samples += static_cast<char>(random());
  return picture;
}

// The numbers of the blocks, row by row.
std::string Blocks(const Picture& picture) {
  const Shape& shape = picture.desc.shape;
  std::string text;
  for (int y = 0; y < shape[0]; y += 8) {
    if (y > 0) text += '/';
    for (int x = 0; x < shape[1]; x += 8) {
      text += std::to_string(
          static_cast<uint8_t>(picture.samples[y * shape[1] + x]) / 40);
    }
  }
  return text;
}

TEST(Picture, IsTurnedUpright) {
  const char* const expected[] = {"012/345",  "210/543",  "543/210",
                                  "345/012",  "03/14/25", "30/41/52",
                                  "52/41/30", "25/14/03", "012/345"};
  for (char orientation = 1; orientation <= 9; ++orientation) {
    EXPECT_EQ(Blocks(DecodePicture(BlockJpeg(orientation)).value()),
              expected[orientation - 1]);
  }
}

TEST(Picture, Keeps16BitsOnlyIfAsked) {
  const std::string samples("\x34\x12\xff\xff", 4);
  const std::string file = Png(1, 2, PNG_FORMAT_LINEAR_Y, samples);
  const Picture deep = DecodePicture(file, {.keep_16_bits = true}).value();
  EXPECT_EQ(deep.desc, (TensorDesc{DataType::kUint16, {1, 2, 1}}));
  EXPECT_EQ(deep.samples, samples);
  EXPECT_EQ(DecodePicture(file).value().samples, "\x12\xff");
}

TEST(Picture, ConvertsColors) {
  const std::string rgba = Png(1, 1, PNG_FORMAT_RGBA, "\xc8\x64\x32\x01");
  const auto as = [](const std::string& file, Colors colors) {
    return DecodePicture(file, {.colors = colors}).value().samples;
  };
  EXPECT_EQ(as(rgba, Colors::kAsStored), "\xc8\x64\x32\x01");
  EXPECT_EQ(as(rgba, Colors::kRgb), "\xc8\x64\x32");
  EXPECT_EQ(as(rgba, Colors::kGrey), "\x7c");
  EXPECT_EQ(as(Png(1, 2, PNG_FORMAT_GRAY, "ab"), Colors::kRgb), "aaabbb");
}

TEST(Picture, RefusesTooManyPixels) {
  for (const std::string& file :
       {BlockJpeg(1), Png(16, 24, PNG_FORMAT_GRAY, std::string(384, 'a'))}) {
    EXPECT_TRUE(DecodePicture(file, {.max_pixels = 384}).ok());
    const absl::Status status =
        DecodePicture(file, {.max_pixels = 383}).status();
    EXPECT_TRUE(absl::IsResourceExhausted(status));
    EXPECT_THAT(status.message(), HasSubstr("24 x 16 pixels"));
  }
}

TEST(Picture, AWindowIsThatPartOfTheWhole) {
  std::mt19937 random(1);
  const auto up_to = [&](int64_t most) {
    return 1 + static_cast<int>(random() % most);
  };
  for (int round = 0; round < 3000; ++round) {
    const std::string file =
        Jpeg(Noise({up_to(90), up_to(90), up_to(4) == 1 ? 1 : 3}, random),
             {.across = up_to(4),
              .down = up_to(2),
              .progressive = up_to(4) == 1,
              .restart_interval = up_to(3) - 1,
              .orientation = static_cast<char>(up_to(8) == 1 ? 6 : 1)});
    const PictureOptions options{.colors = static_cast<Colors>(up_to(3) - 1)};
    const Picture whole = DecodePicture(file, options).value();
    const int64_t channels = whole.desc.shape[2];
    std::string actual(whole.samples.size(), '?');
    std::string expected = actual;
    const auto choose = [&](int64_t height, int64_t width) {
      PictureWindow window{
          .top = up_to(height) - 1,
          .left = up_to(width) - 1,
          .samples = reinterpret_cast<std::byte*>(actual.data()),
          .row_bytes = width * channels};
      window.height = up_to(height - window.top);
      window.width = up_to(width - window.left);
      for (int64_t y = 0; y < window.height; ++y) {
        whole.samples.copy(&expected[y * window.row_bytes],
                           window.width * channels,
                           ((window.top + y) * width + window.left) * channels);
      }
      return window;
    };
    ASSERT_TRUE(DecodeWindow(file, options, choose).ok()) << round;
    ASSERT_TRUE(actual == expected) << round;
  }
}

TEST(Picture, AFileThatEndsBelowTheWindowIsRefused) {
  std::mt19937 random(1);
  const std::string file = Jpeg(Noise({64, 16, 3}, random), {2, 2});
  std::byte pixel[3];
  const auto corner = [&](int64_t /*height*/, int64_t /*width*/) {
    return PictureWindow{.height = 1, .width = 1, .samples = pixel};
  };
  EXPECT_TRUE(DecodeWindow(file, {}, corner).ok());
  for (size_t size = 0; size + 2 < file.size(); ++size) {
    EXPECT_TRUE(
        absl::IsInvalidArgument(DecodeWindow(file.substr(0, size), {}, corner)))
        << size;
  }
}

TEST(Picture, DamageGivesAnErrorOrAWholePicture) {
  std::mt19937 random(1);
  for (const std::string& file :
       {BlockJpeg(6), Png(4, 4, PNG_FORMAT_RGB, std::string(48, 'a'))}) {
    for (size_t size = 0; size + 2 < file.size(); ++size) {
      EXPECT_TRUE(
          absl::IsInvalidArgument(DecodePicture(file.substr(0, size)).status()))
          << size;
    }
    for (int round = 0; round < 2000; ++round) {
      std::string damaged = file;
      damaged[random() % file.size()] = static_cast<char>(random());
      const auto picture = DecodePicture(damaged, {.max_pixels = 10'000});
      if (picture.ok()) {
        EXPECT_EQ(std::ssize(picture->samples), picture->desc.bytes());
      }
    }
  }
}

}  // namespace
}  // namespace convd
