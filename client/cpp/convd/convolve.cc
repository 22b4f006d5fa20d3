// Client::Convolve: moves an image through the server, in the slabs that the
// server lists.
#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "convd/client.h"

namespace convd::client {
namespace {

constexpr int64_t kSlabBytes = 32 << 20;
constexpr int kSlabsInFlight = 6;

using Sizes = std::vector<int64_t>;

int64_t CellsOf(std::span<const int64_t> shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

// Cells that go from one array to another, along one axis.
struct Move {
  int64_t from = 0;
  int64_t to = 0;
  int64_t count = 0;
};

// A dense array whose cells take `bytes` in all.
template <typename Byte>
struct Block {
  Byte* data;
  int64_t bytes;
  std::span<const int64_t> shape;

  Block At(int64_t index) const {
    const int64_t each = bytes / shape[0];
    return {data + index * each, each, shape.subspan(1)};
  }
};

// `moves` has a list for each of the first axes. Any others are copied whole.
void Copy(const Block<const char>& from, const Block<char>& to,
          std::span<const std::vector<Move>> moves) {
  if (moves.empty()) {
    std::memcpy(to.data, from.data, from.bytes);
    return;
  }
  for (const Move& move : moves[0]) {
    if (moves.size() == 1) {
      const Block<const char> first = from.At(move.from);
      std::memcpy(to.At(move.to).data, first.data, first.bytes * move.count);
      continue;
    }
    for (int64_t i = 0; i < move.count; ++i) {
      Copy(from.At(move.from + i), to.At(move.to + i), moves.subspan(1));
    }
  }
}

// The cuts of the slab that has this number, in row-major order.
std::vector<const v1::Cut*> CutsOf(const v1::ConvolveResponse& plan,
                                   int64_t slab) {
  std::vector<const v1::Cut*> cuts(plan.axes_size());
  for (int axis = plan.axes_size(); axis-- > 0;) {
    const auto& all = plan.axes(axis).cuts();
    cuts[axis] = &all[static_cast<int>(slab % all.size())];
    slab /= all.size();
  }
  return cuts;
}

Tensor Gather(const Block<const char>& image, v1::DataType dtype,
              const std::vector<const v1::Cut*>& cuts) {
  Sizes shape(image.shape.begin(), image.shape.end());
  std::vector<std::vector<Move>> moves(cuts.size());
  for (size_t axis = 0; axis < cuts.size(); ++axis) {
    shape[axis] = 0;
    for (const v1::Span& span : cuts[axis]->reads()) {
      moves[axis].push_back({span.start(), shape[axis], span.count()});
      shape[axis] += span.count();
    }
  }
  std::vector<int8_t> data(image.bytes / CellsOf(image.shape) * CellsOf(shape));
  Copy(image, {reinterpret_cast<char*>(data.data()), std::ssize(data), shape},
       moves);
  Tensor slab = MakeTensor(std::move(data), shape);
  slab.set_dtype(dtype);
  return slab;
}

// Returns how many of the result's elements it wrote.
int64_t Paste(const Tensor& slab, const v1::ConvolveResponse& plan,
              const std::vector<const v1::Cut*>& cuts,
              std::vector<int8_t>& result) {
  const Sizes from(slab.shape().begin(), slab.shape().end());
  const Sizes to(plan.output().shape().begin(), plan.output().shape().end());
  absl::Cord data = slab.data();
  const std::span<const char> bytes(data.Flatten());
  result.resize(bytes.size() / CellsOf(from) * CellsOf(to));
  // A bank of kernels may give the result more axes than the image.
  const size_t banks =
      to.size() - cuts.size() - (plan.complex_output() ? 1 : 0);
  std::vector<std::vector<Move>> moves;
  Sizes kept = to;
  for (size_t axis = 0; axis < banks + cuts.size(); ++axis) {
    Move move{.count = to[axis]};
    if (axis >= banks) {
      const v1::Cut& cut = *cuts[axis - banks];
      move = {cut.skip(), cut.writes().start(), cut.writes().count()};
    }
    moves.push_back({move});
    kept[axis] = move.count;
  }
  Copy({bytes.data(), std::ssize(bytes), from},
       {reinterpret_cast<char*>(result.data()), std::ssize(result), to}, moves);
  return CellsOf(kept);
}

absl::StatusOr<Tensor> Stream(const Model& model,
                              const v1::ConvolveResponse& plan,
                              const Block<const char>& image,
                              v1::DataType dtype,
                              const Client::Progress& progress) {
  const Sizes shape(plan.output().shape().begin(), plan.output().shape().end());
  int64_t slabs = 1;
  for (const v1::AxisCuts& axis : plan.axes()) slabs *= axis.cuts_size();
  std::vector<int8_t> data;
  int64_t sent = 0;
  int64_t received = 0;
  int64_t done = 0;
  RETURN_IF_ERROR(model.Map(
      [&]() -> std::optional<Tensor> {
        if (sent == slabs) return std::nullopt;
        return Gather(image, dtype, CutsOf(plan, sent++));
      },
      [&](const Tensor& slab) {
        done += Paste(slab, plan, CutsOf(plan, received++), data);
        if (progress) progress(done, CellsOf(shape));
        return absl::OkStatus();
      },
      kSlabsInFlight));
  Tensor result = MakeTensor(std::move(data), shape);
  result.set_dtype(plan.output().dtype());
  return result;
}

}  // namespace

absl::StatusOr<Tensor> Client::Convolve(v1::ConvolveRequest request,
                                        const Progress& progress) const {
  absl::Cord data = request.image().data();
  request.mutable_image()->clear_data();
  if (request.slabs().preferred_bytes() == 0) {
    request.mutable_slabs()->set_preferred_bytes(kSlabBytes);
  }
  v1::ConvolveResponse plan;
  ASSIGN_OR_RETURN(Model model, PlanSlabs(request, plan));
  const Sizes shape(request.image().shape().begin(),
                    request.image().shape().end());
  const std::span<const char> bytes(data.Flatten());
  // The server finds a wrong size of element, in the first slab.
  if (bytes.empty() || std::ssize(bytes) % CellsOf(shape) != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("image.data has ", bytes.size(), " bytes for ",
                     CellsOf(shape), " elements"));
  }
  while (true) {
    absl::StatusOr<Tensor> result =
        Stream(model, plan, {bytes.data(), std::ssize(bytes), shape},
               request.image().dtype(), progress);
    if (!absl::IsResourceExhausted(result.status())) return result;
    // The server or its device may have room for smaller slabs.
    request.mutable_slabs()->set_max_bytes(
        std::max<int64_t>(plan.slab_bytes() / 2, 1));
    absl::StatusOr<Model> smaller = PlanSlabs(request, plan);
    if (absl::IsResourceExhausted(smaller.status())) return result;
    ASSIGN_OR_RETURN(model, std::move(smaller));
  }
}

}  // namespace convd::client
