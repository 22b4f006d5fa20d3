// Whole tensors to and from float64 on the host, to check kernels by.
#ifndef CONVD_ENGINE_CHECK_HOST_VALUES_H_
#define CONVD_ENGINE_CHECK_HOST_VALUES_H_

#include <cstddef>
#include <span>
#include <vector>

#include "common/layer.h"

namespace convd {

std::vector<std::byte> Encode(std::span<const double> values, DataType type);
std::vector<double> Decode(std::span<const std::byte> bytes, DataType type);

}  // namespace convd

#endif  // CONVD_ENGINE_CHECK_HOST_VALUES_H_
