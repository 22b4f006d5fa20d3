// Element encodings and activations in float64 on the host, to check kernels
// by.
#ifndef CONVD_ENGINE_CHECK_HOST_VALUES_H_
#define CONVD_ENGINE_CHECK_HOST_VALUES_H_

#include <cstddef>
#include <span>
#include <vector>

#include "common/layer.h"

namespace convd {

// For the types that layers use: float32, float16, int8, uint8 and int32.
std::vector<std::byte> Encode(std::span<const double> values, DataType type);
std::vector<double> Decode(std::span<const std::byte> bytes, DataType type);

double Activated(const Activation& activation, double x);

}  // namespace convd

#endif  // CONVD_ENGINE_CHECK_HOST_VALUES_H_
