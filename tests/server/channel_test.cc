// The channel between the server and an engine, when the peer stops mid-frame.
#include "ipc/channel.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace convd {
namespace {

constexpr std::chrono::milliseconds kBriefly(1);

class ChannelTest : public testing::Test {
 protected:
  void SetUp() override {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    channel_.emplace(FileDescriptor(ends[0]));
    peer_ = FileDescriptor(ends[1]);
  }

  static std::string FrameOf(uint64_t id) {
    ipc::v1::Reply reply;
    reply.set_id(id);
    reply.set_message("some text");
    const auto length = static_cast<uint32_t>(reply.ByteSizeLong());
    return std::string(AsChars(std::as_bytes(std::span(&length, 1)))) +
           reply.SerializeAsString();
  }

  void Write(std::string_view bytes) const {
    ASSERT_EQ(write(peer_.get(), bytes.data(), bytes.size()),
              std::ssize(bytes));
  }

  std::optional<Channel> channel_;
  FileDescriptor peer_;
};

TEST_F(ChannelTest, AwaitTimesOutOnAPartialFrameAndResumesIt) {
  for (size_t cut = 1; cut < FrameOf(1).size(); ++cut) {
    const std::string frame = FrameOf(cut);
    Write(frame.substr(0, cut));
    ASSERT_FALSE(channel_->Await(kBriefly)) << "after " << cut << " bytes";
    Write(frame.substr(cut));
    ASSERT_TRUE(channel_->Await(kBriefly));
    ipc::v1::Reply reply;
    ASSERT_TRUE(channel_->Receive(reply));
    EXPECT_EQ(reply.id(), cut);
  }
}

TEST_F(ChannelTest, APeerThatClosesMidFrameEndsTheChannel) {
  Write(FrameOf(7) + FrameOf(8).substr(0, 6));
  peer_ = FileDescriptor();
  ipc::v1::Reply reply;
  ASSERT_TRUE(channel_->Receive(reply));
  EXPECT_EQ(reply.id(), 7);
  EXPECT_TRUE(channel_->Await(kBriefly));
  EXPECT_FALSE(channel_->Receive(reply));
}

}  // namespace
}  // namespace convd
