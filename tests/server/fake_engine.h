// What a test can ask of fake_engine.cc, which stands in for convd-engine.
#ifndef CONVD_TESTS_SERVER_FAKE_ENGINE_H_
#define CONVD_TESTS_SERVER_FAKE_ENGINE_H_

#include <string_view>

namespace convd::fake_engine {

// The values of a run's `options.device`, which says what the engine does.

// Copies the first int64 of the run's region to the second, and replies.
inline constexpr std::string_view kCopy = "copy";
// Replies only once the run is cancelled, with CANCELLED.
inline constexpr std::string_view kHold = "hold";
// Exits without a reply.
inline constexpr std::string_view kExit = "exit";
// Replies with INTERNAL, as after a fault of the driver.
inline constexpr std::string_view kFault = "fault";

}  // namespace convd::fake_engine

#endif  // CONVD_TESTS_SERVER_FAKE_ENGINE_H_
