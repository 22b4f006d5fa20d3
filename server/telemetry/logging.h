// The one log, on stderr: the server's, its engines' and gRPC's.
#ifndef CONVD_SERVER_TELEMETRY_LOGGING_H_
#define CONVD_SERVER_TELEMETRY_LOGGING_H_

namespace convd {

struct LogOptions {
  bool json = false;  // One object on each line: time, level and message.
  bool verbose = false;
};

// Call it once.
void SetUpLog(const LogOptions& options);

}  // namespace convd

#endif  // CONVD_SERVER_TELEMETRY_LOGGING_H_
