// Tables that give the values of an enum their names.
#ifndef CONVD_COMMON_NAMED_H_
#define CONVD_COMMON_NAMED_H_

#include <algorithm>
#include <string_view>

namespace convd {

// A table's rows may be of any type with these two members. A value may have
// several rows, of which the first has its own name and the others synonyms.
template <typename Enum>
struct Named {
  Enum value;
  std::string_view name;
};

constexpr const auto& RowOf(auto value, const auto& table) {
  return *std::ranges::find(table, value,
                            [](const auto& row) { return row.value; });
}

}  // namespace convd

#endif  // CONVD_COMMON_NAMED_H_
