#include "server/repository/reloader.h"

#include <semaphore.h>

#include <cerrno>
#include <csignal>

#include "absl/time/clock.h"

namespace convd {
namespace {

sem_t wake_up;

void Watch(const std::stop_token& stop, Repository& repository,
           double poll_seconds) {
  while (!stop.stop_requested()) {
    const timespec next_poll =
        absl::ToTimespec(absl::Now() + absl::Seconds(poll_seconds));
    const int result = poll_seconds > 0 ? sem_timedwait(&wake_up, &next_poll)
                                        : sem_wait(&wake_up);
    if (result != 0) {
      if (errno == ETIMEDOUT) repository.Poll();
      continue;
    }
    // One reading answers every signal so far.
    while (sem_trywait(&wake_up) == 0) {
    }
    if (!stop.stop_requested()) repository.Reload();
  }
}

}  // namespace

void CatchReloadSignal() {
  sem_init(&wake_up, 0, 0);
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { sem_post(&wake_up); };
  action.sa_flags = SA_RESTART;
  sigaction(SIGHUP, &action, nullptr);
}

Reloader::Reloader(Repository& repository, double poll_seconds)
    : repository_(repository),
      thread_(Watch, std::ref(repository), poll_seconds) {}

Reloader::~Reloader() {
  repository_.Stop();
  thread_.request_stop();
  sem_post(&wake_up);
}

}  // namespace convd
