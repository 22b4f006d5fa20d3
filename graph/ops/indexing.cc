#include "graph/ops/indexing.h"

namespace convd::op {
namespace {

absl::Status Mismatch(const Operands& in) {
  return Invalid("the indices ", ToString(in[1].shape), " do not fit the data ",
                 ToString(in[0].shape));
}

absl::StatusOr<Indexing> OfElements(int axis, const Operands& in) {
  if (in[1].rank() != in[0].rank()) return Mismatch(in);
  Indexing indexing{.first = axis};
  for (int i = 0; i < in[1].rank(); ++i) {
    if (i != axis && AlwaysBelow(in[0].shape[i], in[1].shape[i]))
      return Mismatch(in);
    indexing.axes.push_back(
        {in[1].shape[i], i == axis ? Indexing::kNone : i, i});
  }
  return indexing;
}

}  // namespace

absl::StatusOr<Indexing> Indexing::Of(IndexForm form, int64_t axis,
                                      const Operands& in) {
  const SymbolicShape& data = in[0].shape;
  const SymbolicShape& indices = in[1].shape;
  if (!IsInteger(in[1].element)) {
    return Invalid("the indices are ", Name(in[1].element),
                   ", but must be integers");
  }
  Indexing indexing;
  ASSIGN_OR_RETURN(indexing.first, ResolveAxis(axis, data.size()));
  if (form == IndexForm::kElements) return OfElements(indexing.first, in);

  const bool tuples = form == IndexForm::kTuples;
  if (tuples) {
    if (in[1].rank() <= indexing.first) return Mismatch(in);
    const int64_t count = indices.back().fixed() ? indices.back().value() : 0;
    if (count < 1 || count > kMostCoordinates) {
      return Invalid("the indices are ", ToString(indices),
                     ", but their last axis must have a fixed size of 1 to ",
                     kMostCoordinates);
    }
    indexing.coordinates = static_cast<int>(count);
    if (indexing.first + count > in[0].rank()) return Mismatch(in);
  }
  for (int i = 0; i < indexing.first; ++i) {
    if (tuples && AlwaysDiffer(data[i], indices[i])) return Mismatch(in);
    indexing.axes.push_back({data[i], i, tuples ? i : kNone});
  }
  for (int i = tuples ? indexing.first : 0; i < in[1].rank() - (tuples ? 1 : 0);
       ++i) {
    indexing.axes.push_back({indices[i], kNone, i});
  }
  for (int i = indexing.first + indexing.coordinates; i < in[0].rank(); ++i) {
    indexing.axes.push_back({data[i], i, kNone});
  }
  return indexing;
}

SymbolicShape Indexing::shape() const {
  SymbolicShape sizes;
  for (const Axis& axis : axes) sizes.push_back(axis.size);
  return sizes;
}

Shape Indexing::Along(int Axis::* tensor, const Shape& strides) const {
  Shape result;
  for (const Axis& axis : axes)
    result.push_back(axis.*tensor == kNone ? 0 : strides[axis.*tensor]);
  return result;
}

void Indexing::ForEach(
    const HostTensor& data, const HostTensor& indices,
    const std::function<void(int64_t, int64_t)>& visit) const {
  const Shape dense = BroadcastStrides(data.shape(), data.rank());
  const Shape data_strides = Along(&Axis::data, dense);
  const Shape index_strides =
      Along(&Axis::indices, BroadcastStrides(indices.shape(), indices.rank()));
  ForEachElement(ToShape(shape()), [&](int64_t picked, const Shape& place) {
    int64_t at = Dot(place, data_strides);
    for (int i = 0; i < coordinates; ++i) {
      const auto size = static_cast<double>(data.shape()[first + i]);
      const double index = indices.Number(Dot(place, index_strides) + i);
      if (index < -size || index >= size) return;
      at += static_cast<int64_t>(index < 0 ? index + size : index) *
            dense[first + i];
    }
    visit(picked, at);
  });
}

}  // namespace convd::op
