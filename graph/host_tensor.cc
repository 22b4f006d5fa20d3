#include "graph/host_tensor.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

namespace convd {

Scalar HostTensor::At(int64_t index) const {
  const auto formula = formulas.find(index);
  if (formula != formulas.end()) return Scalar(formula->second);
  Scalar element = Number(index);
  if (!IsReal(desc.type)) element.bits = IntegerAt(data, desc.type, index);
  return element;
}

void HostTensor::Set(int64_t index, Scalar value) {
  if (value.bits && !IsReal(desc.type)) {
    SetInteger(data, desc.type, index, *value.bits);
  } else if (value.known()) {
    SetNumber(data, desc.type, index, value.number);
  } else {
    formulas[index] = std::move(value.formula);
  }
}

void HostTensor::Copy(int64_t index, const HostTensor& from,
                      int64_t from_index) {
  if (from.desc.type != desc.type || !from.formulas.empty()) {
    return Set(index, from.At(from_index));
  }
  const int bytes = SizeOf(desc.type);
  std::memcpy(&data[index * bytes], &from.data[from_index * bytes], bytes);
}

Shape BroadcastStrides(const Shape& shape, size_t rank) {
  Shape strides(rank);
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[--rank] = shape[axis] == 1 ? 0 : stride;
    stride *= shape[axis];
  }
  return strides;
}

void ForEachElement(const Shape& shape,
                    const std::function<void(int64_t, const Shape&)>& visit) {
  Shape place(shape.size());
  const int64_t count = TensorDesc{.shape = shape}.elements();
  for (int64_t index = 0; index < count; ++index) {
    visit(index, place);
    for (size_t axis = shape.size(); axis-- > 0; place[axis] = 0) {
      if (++place[axis] < shape[axis]) break;
    }
  }
}

int64_t Dot(const Shape& place, const Shape& strides) {
  return std::inner_product(place.begin(), place.end(), strides.begin(),
                            int64_t{0});
}

void CopyStrided(const HostTensor& from, int64_t offset, const Shape& strides,
                 HostTensor& to) {
  ForEachElement(to.shape(), [&](int64_t index, const Shape& place) {
    to.Copy(index, from, offset + Dot(place, strides));
  });
}

int64_t Row::operator[](int64_t place) const {
  int64_t index = first;
  for (size_t axis = 0; axis < sizes.size(); place /= sizes[axis++]) {
    index += place % sizes[axis] * strides[axis];
  }
  return index;
}

void ForEachRow(const Shape& shape, const std::vector<int>& axes,
                const std::function<void(const Row&)>& visit) {
  const Shape strides = BroadcastStrides(shape, shape.size());
  Shape across = shape;
  Row row;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (std::ranges::count(axes, axis) == 0) continue;
    row.length *= row.sizes.emplace_back(std::exchange(across[axis], 1));
    row.strides.push_back(strides[axis]);
  }
  ForEachElement(across, [&](int64_t, const Shape& start) {
    row.first = Dot(start, strides);
    visit(row);
  });
}

}  // namespace convd
