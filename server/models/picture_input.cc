#include "server/models/picture_input.h"

#include <algorithm>

namespace convd {

PictureSize PictureInput::Resized(PictureSize picture) const {
  if (!resize || stretch) return resize.value_or(picture);
  return {
      std::max(resize->height, resize->width * picture.height / picture.width),
      std::max(resize->width, resize->height * picture.width / picture.height)};
}

std::optional<PictureInput> PictureInputFor(const TensorDesc& input) {
  const Shape& shape = input.shape;
  if (input.type != DataType::kUint8 || shape.size() != 4) return std::nullopt;
  const auto is_channels = [](int64_t size) { return size == 1 || size == 3; };
  const bool is_last = is_channels(shape[3]);
  if (!is_last && !is_channels(shape[1])) return std::nullopt;
  PictureInput picture{.layout = is_last ? Layout::kNhwc : Layout::kNchw,
                       .channels = shape[is_last ? 3 : 1]};
  const PictureSize size{shape[is_last ? 1 : 2], shape[is_last ? 2 : 3]};
  if (size.height > 0 && size.width > 0) picture.resize = picture.crop = size;
  return picture;
}

}  // namespace convd
