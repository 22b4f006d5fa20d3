#include "bench/serving/flood.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/log/absl_check.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "ipc/file_descriptor.h"

namespace convd {
namespace {

using Clock = Tally::Clock;

constexpr size_t kFrameHeaderBytes = 9;
// Before each gRPC message: a flag of compression, and its length.
constexpr size_t kPrefixBytes = 5;

std::string WithPrefix(const std::string& message) {
  const auto length = std::bit_cast<std::array<char, 4>>(htonl(message.size()));
  return '\0' + std::string(length.begin(), length.end()) + message;
}

std::string_view Text(const uint8_t* bytes, size_t count) {
  return {reinterpret_cast<const char*>(bytes), count};
}

// nghttp2 copies what it points at.
nghttp2_nv Header(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(),
          NGHTTP2_NV_FLAG_NONE};
}

// One thread's calls. A connection that breaks ends the process.
class Connection {
 public:
  Connection(const LoadOptions& options, Tally& tally)
      : request_(WithPrefix(options.request)), tally_(tally) {
    const sockaddr_in server{.sin_family = AF_INET,
                             .sin_port = htons(options.port),
                             .sin_addr = {htonl(INADDR_LOOPBACK)}};
    ABSL_PCHECK(connect(socket_.get(),
                        reinterpret_cast<const sockaddr*>(&server),
                        sizeof server) == 0);
    const int on = 1;
    setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    StartSession();
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { nghttp2_session_del(session_); }

  int open_calls() const { return static_cast<int>(calls_.size()); }
  const std::string& last_reply() const { return last_reply_; }

  void StartCall() {
    const std::string timeout = absl::StrCat(kPatience.count(), "S");
    const std::array headers = {Header(":method", "POST"),
                                Header(":scheme", "http"),
                                Header(":path", kRunMethod),
                                Header(":authority", "127.0.0.1"),
                                Header("content-type", "application/grpc"),
                                Header("te", "trailers"),
                                Header("grpc-timeout", timeout)};
    const nghttp2_data_provider2 body{.read_callback = &SizeData};
    const int32_t stream = nghttp2_submit_request2(
        session_, nullptr, headers.data(), headers.size(), &body, nullptr);
    ABSL_CHECK(stream > 0) << nghttp2_strerror(stream);
    calls_[stream].unsent = request_;
  }

  // Sends what it may, and takes what has come or comes first before `until`.
  void Exchange(Clock::time_point until) {
    ABSL_CHECK(nghttp2_session_send(session_) == 0);
    Write(std::exchange(unwritten_, {}), 0);
    pollfd readable{.fd = socket_.get(), .events = POLLIN};
    const timespec wait = absl::ToTimespec(
        std::max(absl::FromChrono(until - Clock::now()), absl::ZeroDuration()));
    if (ppoll(&readable, 1, &wait, nullptr) <= 0) return;
    const ssize_t count = recv(socket_.get(), read_.data(), read_.size(), 0);
    ABSL_PCHECK(count > 0) << "the server has left";
    ABSL_CHECK(nghttp2_session_mem_recv2(session_, read_.data(), count) ==
               count);
  }

 private:
  struct Call {
    Clock::time_point sent = Clock::now();
    std::string_view unsent;
    std::string reply;
    int code = grpc::StatusCode::UNKNOWN;
    std::string error = "the call ended with no status";
  };

  static Connection& Of(void* self) { return *static_cast<Connection*>(self); }

  void StartSession() {
    nghttp2_session_callbacks* on = nullptr;
    nghttp2_session_callbacks_new(&on);
    nghttp2_session_callbacks_set_send_callback2(on, &SendControl);
    nghttp2_session_callbacks_set_data_source_read_length_callback2(
        on, &LongestData);
    nghttp2_session_callbacks_set_send_data_callback(on, &SendData);
    nghttp2_session_callbacks_set_on_header_callback(on, &TakeHeader);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(on, &TakeData);
    nghttp2_session_callbacks_set_on_stream_close_callback(on, &EndCall);
    ABSL_CHECK(nghttp2_session_client_new(&session_, on, this) == 0);
    nghttp2_session_callbacks_del(on);
    const nghttp2_settings_entry window{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE,
                                        NGHTTP2_MAX_WINDOW_SIZE};
    nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, &window, 1);
    nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0,
                                          NGHTTP2_MAX_WINDOW_SIZE);
  }

  void Write(std::string_view bytes, int flags) {
    while (!bytes.empty()) {
      const ssize_t count =
          send(socket_.get(), bytes.data(), bytes.size(), flags | MSG_NOSIGNAL);
      ABSL_PCHECK(count > 0);
      bytes.remove_prefix(count);
    }
  }

  static nghttp2_ssize SendControl(nghttp2_session*, const uint8_t* bytes,
                                   size_t count, int /*flags*/, void* self) {
    Of(self).unwritten_ += Text(bytes, count);
    return static_cast<nghttp2_ssize>(count);
  }

  // nghttp2 cuts this down to the windows. Its own choice is 16 KiB.
  static nghttp2_ssize LongestData(nghttp2_session*, uint8_t /*type*/,
                                   int32_t /*stream*/, int32_t /*window*/,
                                   int32_t /*stream_window*/,
                                   uint32_t longest_frame, void* self) {
    return static_cast<nghttp2_ssize>(
        std::min<size_t>(longest_frame, Of(self).request_.size()));
  }

  static nghttp2_ssize SizeData(nghttp2_session*, int32_t stream, uint8_t*,
                                size_t room, uint32_t* flags,
                                nghttp2_data_source*, void* self) {
    const size_t left = Of(self).calls_.at(stream).unsent.size();
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (left <= room) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return static_cast<nghttp2_ssize>(std::min(left, room));
  }

  static int SendData(nghttp2_session*, nghttp2_frame* frame,
                      const uint8_t* header, size_t count, nghttp2_data_source*,
                      void* self) {
    Connection& connection = Of(self);
    std::string_view& unsent = connection.calls_.at(frame->hd.stream_id).unsent;
    connection.unwritten_ += Text(header, kFrameHeaderBytes);
    connection.Write(std::exchange(connection.unwritten_, {}), MSG_MORE);
    connection.Write(unsent.substr(0, count), 0);
    unsent.remove_prefix(count);
    return 0;
  }

  static int TakeHeader(nghttp2_session*, const nghttp2_frame* frame,
                        const uint8_t* name_bytes, size_t name_count,
                        const uint8_t* value_bytes, size_t value_count,
                        uint8_t /*flags*/, void* self) {
    Call& call = Of(self).calls_.at(frame->hd.stream_id);
    const std::string_view name = Text(name_bytes, name_count);
    const std::string_view value = Text(value_bytes, value_count);
    if (name == "grpc-message") call.error = value;
    if (name == "grpc-status") ABSL_CHECK(absl::SimpleAtoi(value, &call.code));
    return 0;
  }

  static int TakeData(nghttp2_session*, uint8_t /*flags*/, int32_t stream,
                      const uint8_t* bytes, size_t count, void* self) {
    Of(self).calls_.at(stream).reply += Text(bytes, count);
    return 0;
  }

  static int EndCall(nghttp2_session*, int32_t stream, uint32_t /*error*/,
                     void* self) {
    Connection& connection = Of(self);
    const Call call = std::move(connection.calls_.extract(stream).mapped());
    const grpc::Status status(static_cast<grpc::StatusCode>(call.code),
                              call.error);
    connection.tally_.Record(call.sent, status);
    if (status.ok()) connection.last_reply_ = call.reply.substr(kPrefixBytes);
    return 0;
  }

  const std::string request_;
  Tally& tally_;
  const FileDescriptor socket_{socket(AF_INET, SOCK_STREAM, 0)};
  nghttp2_session* session_ = nullptr;
  absl::flat_hash_map<int32_t, Call> calls_;  // By stream.
  std::string unwritten_;
  std::vector<uint8_t> read_ = std::vector<uint8_t>(256 << 10);
  std::string last_reply_;
};

}  // namespace

LoadResult Flood(const LoadOptions& options, double rate) {
  Tally tally(options);
  return tally.Run([&](const Lane& lane) {
    Connection connection(options, tally);
    const auto may_send = [&] {
      return connection.open_calls() < lane.callers &&
             Clock::now() < tally.end();
    };
    int64_t turn = lane.index;
    const auto due = [&] {
      return tally.After(static_cast<double>(turn) / rate);
    };
    while (true) {
      for (; may_send() && due() <= Clock::now(); turn += lane.of) {
        connection.StartCall();
      }
      if (may_send()) {
        connection.Exchange(std::min(due(), tally.end()));
      } else if (connection.open_calls() > 0) {
        ABSL_CHECK(Clock::now() < tally.end() + kPatience) << "no reply";
        connection.Exchange(tally.end() + kPatience);
      } else {
        return connection.last_reply();
      }
    }
  });
}

}  // namespace convd
