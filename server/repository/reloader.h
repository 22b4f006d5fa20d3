// Reads --models again on SIGHUP, and at each poll.
#ifndef CONVD_SERVER_REPOSITORY_RELOADER_H_
#define CONVD_SERVER_REPOSITORY_RELOADER_H_

#include <thread>

#include "server/repository/repository.h"

namespace convd {

// From now on SIGHUP does not end the process. One that comes before there is a
// Reloader is kept for it.
void CatchReloadSignal();

// Has a thread of its own. There is at most one in a process.
class Reloader {
 public:
  // With `poll_seconds` of 0 it waits only for the signal.
  Reloader(Repository& repository, double poll_seconds);
  ~Reloader();  // Stops the repository, and waits for a load to give up.

 private:
  Repository& repository_;
  std::jthread thread_;
};

}  // namespace convd

#endif  // CONVD_SERVER_REPOSITORY_RELOADER_H_
