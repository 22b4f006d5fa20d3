#include "server/cli/convolve.h"

#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/invalid.h"
#include "common/numbers.h"
#include "common/quote.h"
#include "common/status_macros.h"
#include "graph/proto/tensors.h"
#include "server/cli/image_files.h"
#include "server/cli/remote.h"

namespace convd {
namespace {

constexpr double kGaussianReach = 4;  // In sigmas, as in scipy.ndimage.
constexpr double kMostGaussianTaps = 1 << 26;

struct Kernel {
  Shape shape;
  std::vector<double> weights = {1};

  absl::Status Normalize() {
    const double sum = std::reduce(weights.begin(), weights.end());
    if (sum == 0) return Invalid("--normalize: the kernel sums to 0");
    for (double& weight : weights) weight /= sum;
    return absl::OkStatus();
  }
};

// One sigma stands for `rank` of them.
absl::StatusOr<Kernel> Gaussian(std::string_view list, size_t rank) {
  std::vector<std::string_view> sigmas = absl::StrSplit(list, ',');
  if (sigmas.size() == 1) sigmas.resize(rank, list);
  Kernel kernel;
  for (const std::string_view text : sigmas) {
    double sigma = 0;
    if (!absl::SimpleAtod(text, &sigma) || std::isnan(sigma) || sigma < 0 ||
        (2 * kGaussianReach * sigma + 2) *
                static_cast<double>(kernel.weights.size()) >
            kMostGaussianTaps) {
      return Invalid("gaussian: has the sigma ", Quote(text),
                     ", but takes numbers from 0 on, for a kernel of at most ",
                     int64_t{1} << 26, " cells: such as gaussian:2.5");
    }
    const int64_t radius = std::llround(kGaussianReach * sigma);
    std::vector<double> product;
    for (const double outer : kernel.weights) {
      for (int64_t i = -radius; i <= radius; ++i) {
        const double x = i == 0 ? 0 : static_cast<double>(i) / sigma;
        product.push_back(outer * std::exp(-x * x / 2));
      }
    }
    kernel.shape.push_back(2 * radius + 1);
    kernel.weights = std::move(product);
  }
  RETURN_IF_ERROR(kernel.Normalize());
  return kernel;
}

// A grey picture that was saved in colour is taken as grey.
absl::StatusOr<Kernel> ReadKernel(const std::string& path) {
  ASSIGN_OR_RETURN(const ImageFile file, ReadImageFile(path));
  Kernel kernel{file.desc.shape, {}};
  int64_t channels = 1;
  if (file.has_channels && !file.planar) {
    channels = kernel.shape.back();
    kernel.shape.pop_back();
  }
  for (int64_t i = 0; i < file.desc.elements(); ++i) {
    const double weight = NumberAt(file.data, file.desc.type, i);
    if (i % channels == 0) kernel.weights.push_back(weight);
    if (i % channels > 0 && weight != kernel.weights.back()) {
      return Invalid(Quote(path), ": its ", channels,
                     " channels differ, but a kernel must be grey");
    }
  }
  return kernel;
}

// The last axes of a picture that are not its channels.
absl::StatusOr<Shape> UsualAxes(const ImageFile& image, const Shape& kernel) {
  const int64_t rank = std::ssize(image.desc.shape);
  const int64_t count = std::ssize(kernel);
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  // Some programs save a stack of three or four pages as planes of colour.
  if (image.has_channels && (!image.planar || rank != count)) {
    axes.erase(axes.end() - (image.planar ? 3 : 1));
  }
  if (count > std::ssize(axes) ||
      (count < rank && (!image.is_picture || count < 2))) {
    return Invalid("the image is ", ToString(image.desc.shape),
                   " and the kernel ", ToString(kernel),
                   ", so --axes must say which of the image's axes it runs "
                   "along: such as 0,1 for colours last, or 1,2 for a stack");
  }
  if (count > 2 && image.mixed_pages) {
    return Invalid(
        "the image's pages mix channels, depths or times, which a 3-D kernel "
        "would blend: save each stack as a file of its own");
  }
  return Shape(axes.end() - count, axes.end());
}

// The value of an enum of the API, for a name that the command line has
// checked.
template <typename Enum>
Enum ValueOf(const std::string& name) {
  const auto& type = *google::protobuf::GetEnumDescriptor<Enum>();
  return static_cast<Enum>(
      type.FindValueByName(
              absl::StrCat(PrefixOf(type), absl::AsciiStrToUpper(name)))
          ->number());
}

absl::StatusOr<v1::Filter> FilterOf(const ConvolveOptions& options,
                                    const ImageFile& image) {
  Shape axes = options.axes;
  std::string_view sigmas = options.kernel;
  const size_t rank = !axes.empty()
                          ? axes.size()
                          : std::min<size_t>(image.desc.shape.size(), 2);
  ASSIGN_OR_RETURN(Kernel kernel, absl::ConsumePrefix(&sigmas, "gaussian:")
                                      ? Gaussian(sigmas, rank)
                                      : ReadKernel(options.kernel));
  if (options.normalize) RETURN_IF_ERROR(kernel.Normalize());
  if (axes.empty()) {
    ASSIGN_OR_RETURN(axes, UsualAxes(image, kernel.shape));
  }
  v1::Filter filter;
  *filter.mutable_kernel() =
      client::MakeTensor(std::move(kernel.weights), kernel.shape);
  filter.mutable_axes()->Assign(axes.begin(), axes.end());
  filter.set_correlate(options.correlate);
  filter.set_mode(ValueOf<v1::ConvolveMode>(options.mode));
  filter.set_boundary(ValueOf<v1::Boundary>(options.boundary));
  filter.set_cval(options.cval);
  return filter;
}

void DrawProgress(int64_t done, int64_t total) {
  constexpr int kWidth = 40;
  const double share = static_cast<double>(done) / static_cast<double>(total);
  absl::FPrintF(stderr, "\r[%-*s] %3d%%", kWidth,
                std::string(static_cast<size_t>(share * kWidth), '#'),
                static_cast<int>(100 * share));
}

}  // namespace

absl::Status ConvolveFiles(const ConvolveOptions& options) {
  ASSIGN_OR_RETURN(ImageFile image, ReadImageFile(options.input));
  ImageTarget target{options.output, FindType(&TypeTraits::name, options.dtype),
                     options.clip, options.compress};
  RETURN_IF_ERROR(PrepareTarget(image, target));
  v1::ConvolveRequest request;
  ASSIGN_OR_RETURN(*request.add_filters(), FilterOf(options, image));
  *request.mutable_image() = ToProto(image.desc);
  request.mutable_image()->set_data(absl::Cord(std::exchange(image.data, {})));
  request.set_method(ValueOf<v1::ConvolveMethod>(options.method));
  request.set_interpolate_nan(options.nan == "interpolate");
  request.set_iterations(options.iterations);
  request.set_allow_rounding(options.float32);
  if (target.type == DataType::kFloat64)
    request.set_dtype(ToProto(*target.type));

  const bool draws = options.progress.value_or(isatty(STDERR_FILENO) != 0);
  client::Tensor result;
  if (draws) DrawProgress(0, 1);
  const absl::Status status = WithClient(
      options.remote, [&](const client::Client& client) -> absl::Status {
        ASSIGN_OR_RETURN(result,
                         client.Convolve(std::move(request),
                                         draws ? DrawProgress : nullptr));
        return absl::OkStatus();
      });
  if (draws) absl::FPrintF(stderr, "\n");
  RETURN_IF_ERROR(status);
  const Shape before = image.desc.shape;
  ASSIGN_OR_RETURN(image.desc, FromProto(result, "the result"));
  image.data = std::string(result.data());
  result.Clear();
  if (image.desc.shape != before) {
    image.imagej.clear();  // It describes the old shape.
  }
  return WriteImageFile(std::move(image), target);
}

}  // namespace convd
