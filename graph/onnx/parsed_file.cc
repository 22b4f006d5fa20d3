#include "graph/onnx/parsed_file.h"

#include <array>
#include <climits>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/invalid.h"
#include "common/status_macros.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/wire_format_lite.h"

namespace convd::importer {
namespace {

namespace io = google::protobuf::io;
using Wire = google::protobuf::internal::WireFormatLite;

// For a tensor's entry among the data, and for its index in the message.
constexpr int64_t kBytesPerTensor = 64;

absl::Status Malformed() {
  return Invalid("the file is not an ONNX model, or it is cut short");
}

constexpr uint32_t DelimitedTag(int field) {
  return Wire::MakeTag(field, Wire::WIRETYPE_LENGTH_DELIMITED);
}

void AppendField(uint32_t tag, absl::Cord value, absl::Cord& message) {
  std::array<uint8_t, 10> header{};  // Two varints of 32 bits.
  const uint8_t* end = io::CodedOutputStream::WriteVarint32ToArray(
      value.size(), io::CodedOutputStream::WriteTagToArray(tag, header.data()));
  message.Append(std::string_view(reinterpret_cast<const char*>(header.data()),
                                  end - header.data()));
  message.Append(std::move(value));
}

// Feeds the parser, and meters its arena between blocks: two bytes of a file
// can become a message of a hundred times that size.
class MeteredInput final : public io::CopyingInputStream {
 public:
  MeteredInput(absl::Cord bytes, const google::protobuf::Arena& arena,
               MemoryReservation& memory)
      : bytes_(std::move(bytes)), arena_(arena), memory_(memory) {}

  int Read(void* buffer, int size) override {
    // The importer's tables of names take up to as much as the messages.
    const auto needed = static_cast<int64_t>(2 * arena_.SpaceAllocated());
    status_.Update(memory_.Add(needed - std::exchange(metered_, needed)));
    if (!status_.ok()) return -1;
    if (bytes_.empty()) return 0;
    const size_t count =
        bytes_.chunk_begin()->copy(static_cast<char*>(buffer), size);
    bytes_.RemovePrefix(count);
    return static_cast<int>(count);
  }

  const absl::Status& status() const { return status_; }

 private:
  absl::Cord bytes_;
  const google::protobuf::Arena& arena_;
  MemoryReservation& memory_;
  int64_t metered_ = 0;
  absl::Status status_;
};

}  // namespace

ParsedFile::ParsedFile(std::shared_ptr<MemoryMeter> meter)
    : memory_(std::move(meter)),
      model_(google::protobuf::Arena::Create<onnx::ModelProto>(&arena_)) {}

absl::Status ParsedFile::Parse(absl::Cord file) {
  if (file.size() > INT_MAX) return Malformed();  // Protobuf's limit.
  RETURN_IF_ERROR(memory_.Add(static_cast<int64_t>(file.size())));
  ASSIGN_OR_RETURN(file, CutOutData(file, Kind::kModel));
  // The messages' strings are copied to the heap, outside the arena.
  RETURN_IF_ERROR(memory_.Add(static_cast<int64_t>(file.size())));
  MeteredInput input(std::move(file), arena_, memory_);
  io::CopyingInputStreamAdaptor stream(&input);
  const bool parsed = model_->ParseFromZeroCopyStream(&stream);
  RETURN_IF_ERROR(input.status());
  return parsed && model_->has_graph() ? absl::OkStatus() : Malformed();
}

absl::Cord ParsedFile::TakeData(const onnx::TensorProto& tensor) {
  size_t index = 0;
  if (!absl::SimpleAtoi(tensor.raw_data(), &index)) return {};
  memory_.Release(static_cast<int64_t>(data_.at(index).size()));
  return std::exchange(data_[index], {});
}

ParsedFile::Kind ParsedFile::KindOfField(Kind parent, uint32_t tag) {
  struct Field {
    Kind parent;
    int number;
    Kind kind;
  };
  using enum Kind;
  static constexpr auto kFields = std::to_array<Field>({
      {kModel, onnx::ModelProto::kGraphFieldNumber, kGraph},
      {kGraph, onnx::GraphProto::kInitializerFieldNumber, kTensor},
      {kGraph, onnx::GraphProto::kNodeFieldNumber, kNode},
      {kNode, onnx::NodeProto::kAttributeFieldNumber, kAttribute},
      {kAttribute, onnx::AttributeProto::kTFieldNumber, kTensor},
      {kTensor, onnx::TensorProto::kRawDataFieldNumber, kData},
      // Packed floats are encoded as raw data is.
      {kTensor, onnx::TensorProto::kFloatDataFieldNumber, kData},
  });
  for (const Field& field : kFields) {
    if (field.parent == parent && DelimitedTag(field.number) == tag) {
      return field.kind;
    }
  }
  return kOther;
}

absl::StatusOr<absl::Cord> ParsedFile::CutOutData(const absl::Cord& message,
                                                  Kind kind) {
  io::CordInputStream stream(&message);
  io::CodedInputStream input(&stream);
  const auto size = static_cast<int>(message.size());
  absl::Cord result;
  absl::Cord data;
  int done = 0;  // Other fields from here on are still to be added to `result`.
  while (input.CurrentPosition() < size) {
    const int start = input.CurrentPosition();
    const uint32_t tag = input.ReadTag();
    const Kind inner = KindOfField(kind, tag);
    if (inner == Kind::kOther) {
      if (!Wire::SkipField(&input, tag)) return Malformed();
      continue;
    }
    int length = 0;
    if (!input.ReadVarintSizeAsInt(&length) || !input.Skip(length)) {
      return Malformed();
    }
    result.Append(message.Subcord(done, start - done));
    done = input.CurrentPosition();
    absl::Cord value = message.Subcord(done - length, length);
    if (inner == Kind::kData) {
      data.Append(std::move(value));
    } else {
      ASSIGN_OR_RETURN(value, CutOutData(value, inner));
      AppendField(tag, std::move(value), result);
    }
  }
  result.Append(message.Subcord(done, size - done));
  if (kind == Kind::kTensor) {
    RETURN_IF_ERROR(memory_.Add(kBytesPerTensor));
    AppendField(DelimitedTag(onnx::TensorProto::kRawDataFieldNumber),
                absl::Cord(absl::StrCat(data_.size())), result);
    data_.push_back(std::move(data));
  }
  return result;
}

}  // namespace convd::importer
