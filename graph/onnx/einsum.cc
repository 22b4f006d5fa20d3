// Converts Einsum to transpositions, sums and matrix products.
#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/quote.h"
#include "graph/onnx/layers.h"

namespace convd::importer {
namespace {

// The axes of an ellipsis are labelled with digits, which end at this one.
constexpr char kLastDigit = '0' + kMaxRank;

// A tensor with a label for each axis.
struct Term {
  bool Has(char label) const { return labels.find(label) != std::string::npos; }

  Tensor x;
  std::string labels;
};

// With an ellipsis of `digits` axes spelled out.
std::string Spelled(GraphBuilder& g, std::string_view text, int digits) {
  const std::pair<std::string, std::string> around =
      absl::StrSplit(text, absl::MaxSplits("...", 1));
  if (!std::ranges::all_of(around.first + around.second, absl::ascii_isalpha)) {
    g.Refuse("the equation has the term ", Quote(text));
  }
  std::string labels = around.first;
  if (text.find("...") == std::string_view::npos) return labels;
  while (digits-- > 0) labels += static_cast<char>(kLastDigit - digits);
  return labels + around.second;
}

// `order` has each of the term's labels once.
Tensor Ordered(GraphBuilder& g, const Term& term, std::string_view order) {
  Shape axes;
  for (const char label : order)
    axes.push_back(static_cast<int64_t>(term.labels.find(label)));
  return order == term.labels ? term.x : g.Transpose(term.x, axes);
}

Scalars SizesOf(GraphBuilder& g, const Term& term, std::string_view labels) {
  Scalars sizes;
  for (const char label : labels)
    sizes.push_back(
        g.SizeOf(term.x, static_cast<int>(term.labels.find(label))));
  return sizes;
}

// Takes the diagonal of the axes that share a label.
Term WithoutRepeats(GraphBuilder& g, const Term& term) {
  for (size_t first = 0; first < term.labels.size(); ++first) {
    const size_t second = term.labels.find(term.labels[first], first + 1);
    if (second == std::string::npos) continue;
    Term rest;
    Shape axes;
    for (size_t axis = 0; axis < term.labels.size(); ++axis) {
      if (axis == first || axis == second) continue;
      rest.labels += term.labels[axis];
      axes.push_back(static_cast<int64_t>(axis));
    }
    axes.insert(axes.end(),
                {static_cast<int64_t>(first), static_cast<int64_t>(second)});
    const Tensor turned = g.Transpose(term.x, axes);
    const Scalar size = g.SizeOf(term.x, static_cast<int>(first));
    Scalars shape = g.ShapeOf(turned);
    shape.resize(rest.labels.size());
    shape.push_back(size * size);
    rest.x = g.Gather(g.Reshape(turned, shape), g.Iota(size, size + 1), -1);
    rest.labels += term.labels[first];
    return WithoutRepeats(g, rest);
  }
  return term;
}

// Sums over the labels that `needed` has not.
Term Summed(GraphBuilder& g, const Term& term, const std::string& needed) {
  Term result{term.x};
  Shape axes;
  for (size_t axis = 0; axis < term.labels.size(); ++axis) {
    if (needed.find(term.labels[axis]) == std::string::npos) {
      axes.push_back(static_cast<int64_t>(axis));
    } else {
      result.labels += term.labels[axis];
    }
  }
  if (!axes.empty())
    result.x = g.Reduce(op::Reduction::Kind::kSum, term.x, axes);
  return result;
}

// As one stack of matrix products. The result has the labels that are `needed`.
Term Contracted(const OnnxNode& n, Term a, Term b, const std::string& needed) {
  GraphBuilder& g = n.g;
  a = Summed(g, a, needed + b.labels);
  b = Summed(g, b, needed + a.labels);
  std::string stack;
  std::string rows;
  std::string summed;
  std::string columns = b.labels;
  for (const char label : a.labels) {
    (!b.Has(label)                             ? rows
     : needed.find(label) != std::string::npos ? stack
                                               : summed) += label;
    std::erase(columns, label);
  }
  const auto matrices = [&](const Term& term, const std::string& down,
                            const std::string& across) {
    Scalars shape = SizesOf(g, term, stack);
    shape.push_back(Product(SizesOf(g, term, down)));
    shape.push_back(Product(SizesOf(g, term, across)));
    return g.Reshape(Ordered(g, term, stack + down + across), shape);
  };
  const Tensor left = matrices(a, rows, summed);
  const Tensor right = matrices(b, summed, columns);
  const Tensor product = summed.empty()
                             ? g.Binary(op::Function::kMultiply, left, right)
                             : MatrixProduct(n, left, right);
  Scalars shape = g.ShapeOf(product);
  shape.resize(stack.size());
  for (const Scalars& sizes : {SizesOf(g, a, rows), SizesOf(g, b, columns)})
    shape.insert(shape.end(), sizes.begin(), sizes.end());
  return {g.Reshape(product, shape), stack + rows + columns};
}

Tensor Einsum(OnnxNode& n) {
  GraphBuilder& g = n.g;
  std::string equation = n.Has("equation") ? n.Read("equation")->text : "";
  std::erase(equation, ' ');
  const std::vector<std::string> sides =
      absl::StrSplit(equation, absl::MaxSplits("->", 1));
  const std::vector<std::string> texts = absl::StrSplit(sides[0], ',');
  const auto mismatch = [&] {
    return g.Refuse("the equation ", Quote(equation),
                    " does not fit its inputs");
  };
  if (texts.size() != n.inputs.size() || std::ssize(texts) > kMaxInputs)
    return mismatch();
  std::vector<Term> terms;
  std::string all;
  int most_digits = 0;
  for (const std::string& text : texts) {
    const Tensor x = n.In(terms.size());
    const int digits =
        text.find("...") == std::string::npos
            ? 0
            : std::max(x.rank + 3 - static_cast<int>(text.size()), 0);
    most_digits = std::max(most_digits, digits);
    all += terms.emplace_back(x, Spelled(g, text, digits)).labels;
    if (std::ssize(terms.back().labels) != x.rank) return mismatch();
  }
  std::string output =
      Spelled(g, sides.size() > 1 ? sides[1] : "...", most_digits);
  for (char label = 'A'; sides.size() == 1 && label <= 'z'; ++label) {
    if (std::ranges::count(all, label) == 1) output += label;
  }
  for (const char label : output) {
    if (all.find(label) == std::string::npos ||
        std::ranges::count(output, label) > 1)
      return mismatch();
  }
  Term result = WithoutRepeats(g, terms[0]);
  for (size_t i = 1; i < terms.size() && g.status().ok(); ++i) {
    std::string needed = output;
    for (size_t later = i + 1; later < terms.size(); ++later)
      needed += terms[later].labels;
    result = Contracted(n, result, WithoutRepeats(g, terms[i]), needed);
  }
  return Ordered(g, Summed(g, result, output), output);
}

}  // namespace

std::span<const Converter> EinsumConverters() {
  static constexpr Converter kConverters[] = {{"Einsum", Einsum}};
  return kConverters;
}

}  // namespace convd::importer
