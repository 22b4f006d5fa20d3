// A map that knows which entries were used least recently. Not thread-safe.
#ifndef CONVD_COMMON_LRU_MAP_H_
#define CONVD_COMMON_LRU_MAP_H_

#include <list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace convd {

template <typename Value>
class LruMap {
 public:
  using Entries = std::list<std::pair<const std::string, Value>>;

  // Null if absent. Counts as a use.
  Value* Find(std::string_view key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.end(), entries_, found->second);
    return &found->second->second;
  }

  void Put(const std::string& key, Value value) {
    Erase(key);
    entries_.emplace_back(key, std::move(value));
    index_.emplace(entries_.back().first, std::prev(entries_.end()));
  }

  void Erase(std::string_view key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return;
    const auto entry = found->second;
    index_.erase(found);
    entries_.erase(entry);
  }

  void ShrinkTo(size_t count) {
    while (entries_.size() > count) Erase(entries_.front().first);
  }

  const Entries& oldest_first() const { return entries_; }

 private:
  Entries entries_;
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace convd

#endif  // CONVD_COMMON_LRU_MAP_H_
