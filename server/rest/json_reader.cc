#include "server/rest/json_reader.h"

#include <cmath>
#include <utility>

#include "absl/strings/escaping.h"
#include "common/invalid.h"
#include "common/quote.h"
#include "server/inference/byte_strings.h"

namespace convd {
namespace {

using nlohmann::json;

constexpr size_t kDeepestNesting = 16;
constexpr int64_t kMostValues = 1 << 16;

// Takes the parser's events. To return false ends the parse.
class Reader final : public json::json_sax_t {
 public:
  bool null() override {
    return data_ != nullptr ? Fail(Invalid("data has null")) : Add(nullptr);
  }
  bool boolean(bool value) override { return AddNumber(value); }
  bool number_integer(int64_t value) override { return AddInteger(value); }
  bool number_unsigned(uint64_t value) override { return AddInteger(value); }
  bool number_float(double value, const std::string& /*text*/) override {
    return AddNumber(value);
  }
  bool binary(json::binary_t& /*value*/) override { return false; }

  bool string(std::string& value) override {
    if (data_ == nullptr) return Add(std::move(value));
    std::string file;
    if (!absl::Base64Unescape(value, &file))
      return Fail(
          Invalid("data has a string, which must be a picture in base64; "
                  "numbers take no quotes"));
    AppendByteString(file, data_->files);
    return true;
  }

  bool start_object(size_t /*size*/) override {
    return data_ != nullptr ? Fail(Invalid("data has an object"))
                            : Open(json::object());
  }
  bool key(std::string& name) override {
    key_ = std::move(name);
    return !open_.back()->contains(key_) ||
           Fail(Invalid("an object has the key ", Quote(key_), " twice"));
  }
  bool end_object() override { return Close(); }

  bool start_array(size_t /*size*/) override {
    if (data_ != nullptr) return ++data_depth_ <= kDeepestNesting || TooDeep();
    if (!IsAtData()) return Open(json::array());
    data_ = &request_.data[open_[1]->size() - 1];
    data_depth_ = 1;
    return Add(nullptr);
  }
  bool end_array() override {
    if (data_ == nullptr) return Close();
    if (--data_depth_ == 0) data_ = nullptr;
    return true;
  }

  // The library's message would quote the text, which may be a tensor's.
  bool parse_error(size_t position, const std::string& /*token*/,
                   const json::exception& /*error*/) override {
    return Fail(Invalid("the body is not JSON at byte ", position,
                        "; NaN and infinity need the binary extension"));
  }

  absl::StatusOr<JsonRequest> Finish() && {
    if (!status_.ok()) return status_;
    return std::move(request_);
  }

 private:
  bool IsAtData() const {
    if (open_.size() != 3 || key_ != "data" || !open_[2]->is_object() ||
        !open_[1]->is_array())
      return false;
    const auto inputs = open_[0]->find("inputs");
    return inputs != open_[0]->end() && &*inputs == open_[1];
  }

  bool AddNumber(auto value) {
    if (data_ == nullptr) return Add(value);
    data_->numbers.push_back(static_cast<double>(value));
    return true;
  }

  bool AddInteger(auto value) {
    if (data_ != nullptr && std::abs(static_cast<double>(value)) >= 0x1p53) {
      data_->exact[data_->numbers.size()] = value;
    }
    return AddNumber(value);
  }

  bool Add(json value) {
    if (open_.empty()) {
      last_ = &request_.tree;
    } else {
      last_ = open_.back()->is_array() ? &open_.back()->emplace_back()
                                       : &(*open_.back())[key_];
    }
    *last_ = std::move(value);
    return ++values_ <= kMostValues ||
           Fail(absl::ResourceExhaustedError(
               absl::StrCat("the JSON has more than ", kMostValues,
                            " values besides the inputs' data")));
  }

  bool Open(json container) {
    if (!Add(std::move(container))) return false;
    open_.push_back(last_);
    return open_.size() <= kDeepestNesting || TooDeep();
  }

  bool Close() {
    open_.pop_back();
    return true;
  }

  bool TooDeep() {
    return Fail(
        Invalid("the JSON is nested more than ", kDeepestNesting, " deep"));
  }

  bool Fail(absl::Status status) {
    status_ = std::move(status);
    return false;
  }

  JsonRequest request_;
  absl::Status status_;
  std::vector<json*> open_;  // The arrays and objects around the next value.
  json* last_ = nullptr;
  std::string key_;
  int64_t values_ = 0;
  JsonData* data_ = nullptr;  // Set within an input's data.
  size_t data_depth_ = 0;
};

}  // namespace

absl::StatusOr<JsonRequest> ReadJsonRequest(std::string_view text) {
  Reader reader;
  json::sax_parse(text, &reader);
  return std::move(reader).Finish();
}

}  // namespace convd
