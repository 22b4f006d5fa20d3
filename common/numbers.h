// The elements of a tensor, on the host.
#ifndef CONVD_COMMON_NUMBERS_H_
#define CONVD_COMMON_NUMBERS_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "common/data_type.h"

namespace convd {

double NumberAt(std::string_view data, DataType type, int64_t index);

// To an integer type it rounds towards zero, saturates, and makes NaN 0.
void SetNumber(std::span<char> data, DataType type, int64_t index,
               double number);

// These two are exact, and not for real types. To set, it keeps the low bits.
int64_t IntegerAt(std::string_view data, DataType type, int64_t index);
void SetInteger(std::span<char> data, DataType type, int64_t index,
                int64_t bits);

}  // namespace convd

#endif  // CONVD_COMMON_NUMBERS_H_
