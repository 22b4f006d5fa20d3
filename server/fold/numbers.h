// The elements of a constant tensor, on the host.
#ifndef CONVD_SERVER_FOLD_NUMBERS_H_
#define CONVD_SERVER_FOLD_NUMBERS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "common/tensor.h"

namespace convd {

double NumberAt(std::string_view data, DataType type, int64_t index);

// To an integer type it rounds towards zero, saturates, and makes NaN 0.
void SetNumber(std::string& data, DataType type, int64_t index, double number);

// These two are exact, for integer types only. To set, it keeps the low bits.
int64_t IntegerAt(std::string_view data, DataType type, int64_t index);
void SetInteger(std::string& data, DataType type, int64_t index, int64_t bits);

}  // namespace convd

#endif  // CONVD_SERVER_FOLD_NUMBERS_H_
