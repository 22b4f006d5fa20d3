// How a picture of any size becomes a model's input. The steps are those of
// torchvision's Resize and CenterCrop on an image of Pillow's.
#ifndef CONVD_SERVER_MODELS_PICTURE_INPUT_H_
#define CONVD_SERVER_MODELS_PICTURE_INPUT_H_

#include <cstdint>
#include <optional>

#include "common/layer.h"
#include "common/tensor.h"

namespace convd {

struct PictureSize {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const PictureSize&) const = default;
};

struct PictureInput {
  Layout layout = Layout::kNhwc;
  int64_t channels = 3;  // Or 1.
  // The picture is scaled until it just covers this size, or to exactly this
  // size if `stretch` is set.
  std::optional<PictureSize> resize;
  bool stretch = false;
  bool bicubic = false;  // Otherwise bilinear.
  // Then this much of its middle is kept. It is no larger than `resize`.
  std::optional<PictureSize> crop;

  // Whether a decoded picture is the input as it is.
  bool is_as_decoded() const { return !resize && layout == Layout::kNhwc; }
  PictureSize Resized(PictureSize picture) const;
};

// Nothing unless `input` is uint8 images with 1 or 3 channels. If it fixes
// their size, pictures are scaled to cover that size, and cropped to it.
std::optional<PictureInput> PictureInputFor(const TensorDesc& input);

}  // namespace convd

#endif  // CONVD_SERVER_MODELS_PICTURE_INPUT_H_
