// The writer of a local connection's replies, with a socket that the tests
// read.
#include "server/local/reply_writer.h"

#include <array>
#include <string>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "ipc/unix_socket.h"

namespace convd {
namespace {

constexpr int kThreads = 4;
constexpr int kReplies = 500;  // For each thread. They overfill the socket.

class ReplyWriterTest : public testing::Test {
 protected:
  ReplyWriterTest() {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
    server_ = FileDescriptor(ends[0]);
    client_ = FileDescriptor(ends[1]);
  }

  // Returns without a reader. Each hundredth reply has a memfd.
  void SendAll(ReplyWriter& writer) const {
    const auto send = [&](int first) {
      for (int id = first; id < first + kReplies; ++id) {
        v1::LocalReply reply;
        reply.set_id(id);
        reply.mutable_outcome()->mutable_error()->set_message(
            std::string(999, 'x'));
        writer.Expect();
        writer.Send(reply, id % 100 == 0 ? memory_ : nullptr);
      }
    };
    std::array<std::jthread, kThreads> threads;
    for (int i = 0; i < kThreads; ++i)
      threads[i] = std::jthread(send, i * kReplies);
  }

  FileDescriptor server_;
  FileDescriptor client_;
  const std::shared_ptr<SharedMemory> memory_ = SharedMemory::Create(1).value();
};

TEST_F(ReplyWriterTest, ASlowReaderGetsEachReplyOnceInFewPackets) {
  ReplyWriter writer(server_.get());
  SendAll(writer);
  std::vector<int> counts(kThreads * kReplies);
  int packets = 0;
  for (size_t received = 0; received < counts.size(); ++packets) {
    std::string bytes(kLargestPacket, '\0');
    FileDescriptor memfd;
    bytes.resize(ReceiveWithDescriptor(client_.get(), bytes, memfd));
    v1::ServerPacket packet;
    ASSERT_TRUE(packet.ParseFromString(bytes));
    if (memfd.valid()) {
      EXPECT_EQ(packet.replies_size(), 1);
    }
    for (const v1::LocalReply& reply : packet.replies()) {
      EXPECT_EQ(memfd.valid(), reply.id() % 100 == 0);
      ++counts.at(reply.id());
      ++received;
    }
  }
  EXPECT_EQ(counts, std::vector<int>(counts.size(), 1));
  EXPECT_LT(packets, counts.size() / 2);
  writer.AwaitAtMost(0);
}

TEST_F(ReplyWriterTest, RepliesToAClientThatHasGoneAreDropped) {
  ReplyWriter writer(server_.get());
  SendAll(writer);
  EXPECT_GT(memory_.use_count(), 1);
  shutdown(client_.get(), SHUT_RDWR);
  client_ = FileDescriptor();
  writer.AwaitAtMost(0);
  EXPECT_EQ(memory_.use_count(), 1);
}

}  // namespace
}  // namespace convd
