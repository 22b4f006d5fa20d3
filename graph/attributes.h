// An operator's parameters by name. The reader, the writer, the printer and the
// importer all go through this form, so none of them knows any one operator.
#ifndef CONVD_GRAPH_ATTRIBUTES_H_
#define CONVD_GRAPH_ATTRIBUTES_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "common/named.h"
#include "common/tensor.h"
#include "graph/scalar.h"

namespace convd {

// Its data is empty where a graph only describes its tensors.
struct ConstantTensor {
  TensorDesc desc;
  absl::Cord data;
};

// A single number is a list of one, a flag is an integer, and an enum is text.
using Attribute = std::variant<Shape, Scalars, std::string, ConstantTensor>;
using AttributeMap = std::map<std::string, Attribute, std::less<>>;

inline constexpr size_t kMaxAttributeValues = 4096;

// An operator names each of its fields to a codec, which either fills the field
// from the map or the map from the field. A field whose attribute is absent
// keeps its value, so flags must start false, and lists and text empty.
class AttributeCodec {
 public:
  enum class Direction : uint8_t { kRead, kWrite };

  AttributeCodec(AttributeMap& map, Direction direction)
      : map_(map), reads_(direction == Direction::kRead) {}

  void operator()(std::string_view name, bool& field);
  void operator()(std::string_view name, int32_t& field);
  void operator()(std::string_view name, int64_t& field);
  void operator()(std::string_view name, std::optional<int64_t>& field);
  void operator()(std::string_view name, Shape& field);
  void operator()(std::string_view name, float& field);
  void operator()(std::string_view name, double& field);
  void operator()(std::string_view name, std::vector<float>& field);
  void operator()(std::string_view name, Scalar& field);
  void operator()(std::string_view name, Scalars& field);
  void operator()(std::string_view name, std::string& field);
  void operator()(std::string_view name, DataType& field);
  void operator()(std::string_view name, std::optional<ConstantTensor>& field);

  // `table` has rows like Named<Enum>.
  template <typename Enum, typename Row, size_t kCount>
  void operator()(std::string_view name, Enum& field,
                  const std::array<Row, kCount>& table) {
    std::array<std::string_view, kCount> names;
    std::ranges::transform(table, names.begin(), &Row::name);
    field =
        table[Choose(name, &RowOf(field, table) - table.data(), names)].value;
  }

  bool reads() const { return reads_; }
  bool Has(std::string_view name) const { return map_.contains(name); }
  // For an attribute that has no default.
  void Require(std::string_view name);
  void Fail(const absl::Status& status) { status_.Update(status); }

  // The first error. An attribute that nothing has read is one too.
  absl::Status Finish() const;

 private:
  // Null if it is absent.
  const Attribute* Take(std::string_view name);
  size_t Choose(std::string_view name, size_t current,
                std::span<const std::string_view> names);
  template <typename T>
  void One(std::string_view name, T& field);
  double Known(std::string_view name, const Scalar& x);

  AttributeMap& map_;
  const bool reads_;
  std::set<const Attribute*> taken_;
  absl::Status status_;
};

}  // namespace convd

#endif  // CONVD_GRAPH_ATTRIBUTES_H_
