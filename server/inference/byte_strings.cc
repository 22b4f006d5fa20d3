#include "server/inference/byte_strings.h"

#include <cstdint>
#include <cstring>

#include "common/invalid.h"

namespace convd {

void AppendByteString(std::string_view element, std::string& contents) {
  const auto length = static_cast<uint32_t>(element.size());
  contents.append(reinterpret_cast<const char*>(&length), sizeof length);
  contents.append(element);
}

absl::StatusOr<std::vector<absl::Cord>> SplitByteStrings(absl::Cord contents,
                                                         int64_t count) {
  std::vector<absl::Cord> elements;
  uint32_t length = 0;
  while (std::ssize(elements) < count && contents.size() >= sizeof length) {
    std::memcpy(&length, contents.Subcord(0, sizeof length).Flatten().data(),
                sizeof length);
    if (length > contents.size() - sizeof length) break;
    elements.push_back(contents.Subcord(sizeof length, length));
    contents.RemovePrefix(sizeof length + length);
  }
  if (std::ssize(elements) == count && contents.empty()) return elements;
  return Invalid("the shape asks for ", count,
                 " BYTES elements, but the data is not that many strings, each "
                 "after its length in 4 bytes");
}

}  // namespace convd
