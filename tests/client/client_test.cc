// The C++ client, against real servers. The command line's tests cover its TLS
// and its tokens.
#include "convd/client.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace convd::client {
namespace {

using absl::StatusCode;
using testing::HasSubstr;

constexpr absl::Duration kPatience = absl::Minutes(2);
// Such rows travel in a packet, share a region, and are copied by two threads.
constexpr int kWidths[] = {3, 5001, 1'100'001};

// A server on a socket of its own, which keeps one unnamed model.
class Server {
 public:
  explicit Server(std::vector<std::string> flags = {})
      : flags_(std::move(flags)) {
    Start();
  }
  ~Server() {
    Kill();
    unlink(socket_.c_str());
  }

  void Start() {
    std::vector<std::string> words = {"server/convd",
                                      "serve",
                                      "--listen=" + address_,
                                      "--http-listen=off",
                                      "--no-idle-tuning",
                                      "--model-cache-count=1",
                                      "--state-dir=" + testing::TempDir()};
    words.insert(words.end(), flags_.begin(), flags_.end());
    std::vector<char*> argv(words.size() + 1);
    for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
    ASSERT_EQ(
        posix_spawn(&pid_, argv[0], nullptr, nullptr, argv.data(), environ), 0);
  }

  void Kill() const {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  const std::string& address() const { return address_; }
  // Its retries wait for the server to start.
  Client Connect(bool shared_memory) const {
    return Client(address_, {.timeout = kPatience,
                             .retries = 1000,
                             .shared_memory = shared_memory});
  }

 private:
  inline static int count_ = 0;
  // The path of the test's own folder is too long for a socket.
  const std::string socket_ =
      absl::StrCat("/tmp/convd_client_test_", getpid(), "_", ++count_);
  const std::string address_ = "unix:" + socket_;
  const std::vector<std::string> flags_;
  pid_t pid_ = 0;
};

Model Gain(const Client& client, float factor, const std::string& name = "") {
  v1::Layer layer;
  layer.mutable_convolution();
  *layer.mutable_weights() = MakeTensor<float>({factor}, {1, 1, 1, 1});
  return client.CreateLayer(layer, name).value();
}

// `width` values, `step` apart, which start at `first` steps.
Tensor Row(int first, int width, int step = 1) {
  std::vector<float> values(width);
  for (int i = 0; i < width; ++i)
    values[i] = static_cast<float>(step * (first + i));
  return MakeTensor(std::move(values), {1, 1, 1, width});
}

bool IsInSharedMemory(Tensor& tensor) {
  const auto address =
      reinterpret_cast<uintptr_t>(Values<float>(tensor).value().data());
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    uintptr_t start = 0;
    uintptr_t end = 0;
    char dash = 0;
    std::istringstream(line) >> std::hex >> start >> dash >> end;
    if (start <= address && address < end) {
      return line.find("/memfd:convd") != std::string::npos;
    }
  }
  return false;
}

// The parameter says whether the client may share memory.
class ClientTest : public testing::TestWithParam<bool> {
 protected:
  static void SetUpTestSuite() { server_.emplace(); }
  static void TearDownTestSuite() { server_.reset(); }

  inline static std::optional<Server> server_;
  const Client client_ = server_->Connect(GetParam());
};

INSTANTIATE_TEST_SUITE_P(SharedMemory, ClientTest, testing::Bool());

TEST_P(ClientTest, ThreadsMapInputsOfAnySizeInOrder) {
  const Model model = Gain(client_, 2);
  const auto map = [&] {
    int sent = 0;
    int received = 0;
    const auto source = [&]() -> std::optional<Tensor> {
      EXPECT_LT(sent - received, 5);
      if (sent == 12) return std::nullopt;
      ++sent;
      return Row(sent, kWidths[sent % 3]);
    };
    const auto sink = [&](Tensor y) {
      ++received;
      const int width = kWidths[received % 3];
      EXPECT_TRUE(y.data() == Row(received, width, 2).data()) << received;
      EXPECT_EQ(IsInSharedMemory(y), GetParam() && width > 3);
      return absl::OkStatus();
    };
    EXPECT_EQ(model.Map(source, sink, 5), absl::OkStatus());
    EXPECT_EQ(received, 12);
  };
  const std::jthread other(map);
  map();
}

TEST_P(ClientTest, ALargeBatchInSharedMemoryRunsInHalves) {
  constexpr int kWidth = 1'100'000;
  constexpr int kStep = 1000;
  v1::Layer layer;
  layer.mutable_convolution()->add_strides(1);
  layer.mutable_convolution()->add_strides(kStep);
  *layer.mutable_weights() = MakeTensor<float>({1}, {1, 1, 1, 1});
  const Model model = client_.CreateLayer(layer, "").value();
  const auto runs = [&] {
    return client_.ListDevices().value()[0].counters().runs();
  };
  Tensor x = Row(0, 2 * kWidth);
  x.set_shape(0, 2);
  x.set_shape(3, kWidth);
  const int64_t before = runs();
  EXPECT_TRUE(model.Run(x).value().data() ==
              Row(0, 2 * kWidth / kStep, kStep).data());
  EXPECT_EQ(runs() - before, GetParam() ? 2 : 1);
}

TEST_P(ClientTest, MapStopsAtTheFirstError) {
  const Model model = Gain(client_, 2);
  int sent = 0;
  int received = 0;
  const absl::Status status = model.Map(
      [&] { return ++sent == 4 ? MakeTensor<float>({1}, {1}) : Row(0, 5001); },
      [&](const Tensor& /*y*/) {
        ++received;
        return absl::OkStatus();
      });
  EXPECT_THAT(status.message(), HasSubstr("input.shape"));
  EXPECT_EQ(received, 3);
  EXPECT_EQ(model.Map([] { return Row(0, 3); },
                      [](const Tensor& /*y*/) {
                        return absl::AbortedError("enough");
                      }),
            absl::AbortedError("enough"));
}

TEST_P(ClientTest, DataMustMatchItsShapeAndType) {
  const Model model = Gain(client_, 2);
  for (const int width : kWidths) {
    Tensor x = Row(0, width);
    x.set_shape(3, width + 1);
    EXPECT_THAT(model.Run(x).status().message(),
                HasSubstr(absl::StrCat("has ", 4 * width, " bytes")));
    EXPECT_EQ(Values<int32_t>(x).status().code(), StatusCode::kInvalidArgument);
  }
}

TEST_P(ClientTest, AnEvictedModelIsUploadedAgain) {
  const Model twice = Gain(client_, 2);
  const Model thrice = Gain(client_, 3);
  EXPECT_EQ(twice.Run(Row(1, 3))->data(), Row(1, 3, 2).data());
  EXPECT_EQ(thrice.Start({Row(1, 3)}).Wait()->at(0).data(),
            Row(1, 3, 3).data());
}

TEST_P(ClientTest, AHandleFollowsItsName) {
  Gain(client_, 2, "gain");
  const Model model = client_.GetModel("gain").value();
  Gain(client_, 5, "gain");
  EXPECT_EQ(model.Run(Row(1, 3))->data(), Row(1, 3, 5).data());
  EXPECT_EQ(client_.ListModels()->at(0).name(), "gain");
  EXPECT_EQ(client_.DeleteModel("gain"), absl::OkStatus());
  EXPECT_EQ(model.Run(Row(1, 3)).status().code(), StatusCode::kNotFound);
}

TEST_P(ClientTest, AnOnnxFileIsUploadedInChunks) {
  // y = Relu(x) on float32, of opset 13, with a doc_string of 2 MiB.
  using namespace std::string_view_literals;
  absl::Cord file(
      "\x08\x07\x42\x02\x10\x0d\x3a\x2c"
      "\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu"
      "\x5a\x0f\x0a\x01x\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x02"
      "\x62\x07\x0a\x01y\x12\x02\x0a\x00\x12\x02gg"
      "\x32\x80\x80\x80\x01"sv);
  file.Append(std::string(2 << 20, 'd'));
  const absl::StatusOr<Model> relu = client_.LoadOnnx(file);
  ASSERT_EQ(relu.status(), absl::OkStatus());
  Tensor y = relu->Run(MakeTensor<float>({-1, 3}, {2})).value();
  EXPECT_THAT(Values<float>(y).value(), testing::ElementsAre(0, 3));
}

TEST_P(ClientTest, ABusyServerSaysWhenToRetryAndATimeoutEndsARun) {
  const Server small({"--max-queue-requests=1"});
  const Client client = small.Connect(GetParam());
  const v1::Model info = Gain(client, 2).info();
  const pid_t engine = client.ListDevices()->at(0).engine_pid();
  const Model model = Client(small.address(), {.timeout = absl::Seconds(2),
                                               .shared_memory = GetParam()})
                          .ById(info);
  kill(engine, SIGSTOP);
  PendingRun first = model.Start({Row(0, 3)});
  PendingRun second = model.Start({Row(0, 3)});
  absl::Status late = std::move(first).Wait().status();
  absl::Status refused = std::move(second).Wait().status();
  kill(engine, SIGCONT);
  if (RetryAfter(late)) std::swap(late, refused);
  EXPECT_EQ(late.code(), StatusCode::kDeadlineExceeded);
  EXPECT_GT(RetryAfter(refused), absl::ZeroDuration()) << refused;
}

TEST(Client, AnOutputOutlivesLaterRunsARestartAndItsClient) {
  Server server;
  Tensor held;
  {
    const Model model = Gain(server.Connect(true), 2);
    held = model.Run(Row(1, 5001)).value();
    for (int turn = 0; turn < 6; ++turn) {
      if (turn == 3) {
        server.Kill();
        server.Start();
      }
      EXPECT_TRUE(model.Run(Row(-turn, 5001))->data() ==
                  Row(-turn, 5001, 2).data());
    }
  }
  EXPECT_TRUE(IsInSharedMemory(held));
  EXPECT_TRUE(held.data() == Row(1, 5001, 2).data());
}

TEST(Client, ConvolvesAVolumeInSlabsAfterItsModelIsEvicted) {
  const Server server;
  const Client client = server.Connect(true);
  std::vector<double> x(size_t{5} * 6 * 7);
  std::vector<double> next(x.size());  // Each cell's neighbour on every axis.
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = 1 + 1e-12 * static_cast<double>(i);
  for (size_t i = 0; i < x.size(); ++i) {
    next[i] = x[(i / 42 + 1) % 5 * 42 + (i / 7 + 1) % 6 * 7 + (i + 1) % 7];
  }
  std::vector<float> corner(27);
  corner[0] = 1;
  v1::ConvolveRequest request;
  *request.mutable_image() = ViewTensor(x, {5, 6, 7});
  v1::Filter& filter = *request.add_filters();
  *filter.mutable_kernel() = ViewTensor(corner, {3, 3, 3});
  filter.set_mode(v1::CONVOLVE_MODE_SAME);
  filter.set_boundary(v1::BOUNDARY_WRAP);
  request.mutable_slabs()->mutable_max_outputs()->Resize(3, 2);
  int64_t done = 0;
  Tensor y = client
                 .Convolve(request,
                           [&](int64_t cells, int64_t /*total*/) {
                             if (std::exchange(done, cells) == 0)
                               Gain(client, 2);
                           })
                 .value();
  EXPECT_THAT(Values<double>(y).value(), testing::ElementsAreArray(next));
  EXPECT_EQ(done, std::ssize(x));
}

TEST(Client, ATokenMustBeOneWord) {
  const Client client("unix:/absent", {.token = [] { return "two\nlines"; }});
  EXPECT_THAT(client.ListDevices().status().message(), HasSubstr("one word"));
}

}  // namespace
}  // namespace convd::client
