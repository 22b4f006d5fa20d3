// How the device resizes and crops a picture, worked out from sizes alone.
//
// The part of the picture that the crop needs is its *window*. That goes to the
// top left corner of a *canvas*, which has one of a few sizes. Each axis is
// then multiplied by a band matrix, which has Pillow's weights for this picture
// and zeros for the rest of the canvas. So pictures of many sizes share one
// batch, and one of the engine's plans.
#ifndef CONVD_SERVER_RUN_RESIZE_PLAN_H_
#define CONVD_SERVER_RUN_RESIZE_PLAN_H_

#include <cstdint>
#include <vector>

#include "convd/v1/model.pb.h"
#include "server/models/picture_input.h"

namespace convd {

struct ResizePlan {
  struct Axis {
    int64_t first = 0;  // Of the window, in the picture.
    int64_t count = 0;
    TensorDesc bands_desc;  // As op::BandedMatMul takes them.
    std::vector<float> bands;
  };

  ResizePlan(const PictureInput& input, PictureSize picture);

  // Those of ResizingGraph.
  std::vector<TensorDesc> inputs() const {
    return {rows.bands_desc, columns.bands_desc, canvas};
  }

  Axis rows;
  Axis columns;
  TensorDesc canvas;  // uint8 [1, height, width, channels].
};

// Its output is uint8 images in `layout`.
v1::Graph ResizingGraph(Layout layout);

}  // namespace convd

#endif  // CONVD_SERVER_RUN_RESIZE_PLAN_H_
