// Seeded choices, for property tests.
#ifndef CONVD_TESTS_ENGINE_SUPPORT_DICE_H_
#define CONVD_TESTS_ENGINE_SUPPORT_DICE_H_

#include <cstdint>
#include <initializer_list>
#include <random>

namespace convd::testing {

class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  int64_t In(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  double Between(double low, double high) {
    return std::uniform_real_distribution(low, high)(random_);
  }
  bool OneIn(int64_t count) { return In(1, count) == 1; }
  template <typename T>
  T Of(std::initializer_list<T> choices) {
    return choices.begin()[In(0, std::ssize(choices) - 1)];
  }

 private:
  std::mt19937_64 random_;
};

}  // namespace convd::testing

#endif  // CONVD_TESTS_ENGINE_SUPPORT_DICE_H_
