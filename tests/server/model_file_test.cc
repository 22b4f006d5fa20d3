// A change of a named model that fails at its last step must leave no trace.
#include "server/models/model_file.h"

#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <iterator>
#include <utility>

#include "gtest/gtest.h"

namespace {
bool folder_sync_fails = false;
}  // namespace

// Takes the place of the C library's.
extern "C" int fsync(int fd) {
  struct stat info{};
  if (fstat(fd, &info) != 0) return -1;
  if (!folder_sync_fails || !S_ISDIR(info.st_mode)) return 0;
  errno = EIO;
  return -1;
}

namespace convd {
namespace {

namespace fs = std::filesystem;

ModelSource ActivationModel(v1::ActivationKind kind) {
  v1::Graph graph;
  graph.add_inputs("x");
  graph.add_outputs("y");
  v1::Node& node = *graph.add_nodes();
  node.mutable_op()->mutable_activation()->set_kind(kind);
  node.add_inputs("x");
  node.set_output("y");
  return ModelSource(std::move(graph));
}

TEST(ModelFile, AFailedSyncUndoesTheChange) {
  const fs::path folder = fs::path(testing::TempDir()) / "models";
  fs::create_directories(folder);
  const ModelSource first = ActivationModel(v1::ACTIVATION_KIND_RELU);
  const ModelSource second = ActivationModel(v1::ACTIVATION_KIND_SIGMOID);
  ASSERT_TRUE(WriteModelFile(folder, "kept", first).ok());

  folder_sync_fails = true;
  EXPECT_FALSE(WriteModelFile(folder, "new", second).ok());
  EXPECT_FALSE(WriteModelFile(folder, "kept", second).ok());
  EXPECT_FALSE(RemoveModelFile(folder, "kept").ok());

  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
  const auto kept = ReadModelFile(ModelPath(folder, "kept"));
  ASSERT_TRUE(kept.ok()) << kept.status();
  EXPECT_EQ(kept->source.id, first.id);
}

}  // namespace
}  // namespace convd
