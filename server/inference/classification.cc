#include "server/inference/classification.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/numbers.h"
#include "server/inference/byte_strings.h"

namespace convd {
namespace {

// The text takes many times the room of the values.
constexpr int64_t kMostClasses = 1 << 20;

}  // namespace

absl::StatusOr<Classes> Classify(const TensorDesc& desc, std::string_view data,
                                 bool has_batch_axis, int64_t count,
                                 std::span<const std::string> labels) {
  const bool batched = has_batch_axis && !desc.shape.empty();
  const int64_t samples = batched ? desc.shape[0] : 1;
  const int64_t size = samples == 0 ? 0 : desc.elements() / samples;
  count = std::min(count, size);
  if (samples * count > kMostClasses) {
    return absl::ResourceExhaustedError(
        absl::StrCat("classification would give ", samples * count,
                     " classes, but the limit is ", kMostClasses));
  }
  Classes classes{.shape = batched ? Shape{samples, count} : Shape{count}};
  // Whether the value is NaN, its negation and its index: the least is the
  // best.
  std::vector<std::tuple<bool, double, int64_t>> best(count);
  for (int64_t sample = 0; sample < samples; ++sample) {
    const auto value_at = [&](int64_t index) {
      return NumberAt(data, desc.type, sample * size + index);
    };
    const auto rank = [&](int64_t index) {
      const double value = value_at(index);
      return std::tuple(std::isnan(value), std::isnan(value) ? 0 : -value,
                        index);
    };
    std::ranges::partial_sort_copy(
        std::views::iota(int64_t{0}, size) | std::views::transform(rank), best);
    for (const auto& [is_nan, negation, index] : best) {
      std::string text =
          IsReal(desc.type)
              ? absl::StrFormat("%f:%d", value_at(index), index)
              : absl::StrFormat("%.0f:%d", value_at(index), index);
      if (index < std::ssize(labels) && !labels[index].empty())
        absl::StrAppend(&text, ":", labels[index]);
      AppendByteString(text, classes.contents);
    }
  }
  return classes;
}

}  // namespace convd
