// ThreadSanitizer calls this for the reports that it must leave out.
//
// The copies of an absl::Status share one message. Abseil's library, which is
// not instrumented, counts them down, so ThreadSanitizer cannot see that every
// other thread is done with the message when the last one frees it.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const char* __tsan_default_suppressions() {
  return "race:absl::*::Status::Unref\n";
}
