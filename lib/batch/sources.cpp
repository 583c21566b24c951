// Maps what a model found in a batch's rows back to their frames.
#include <algorithm>
#include <atomic>
#include <cmath>

#include "base/fail.hpp"
#include "cudaring/batch.hpp"

namespace cudaring {
namespace {

constexpr std::string_view column_names = "x1, y1, x2, y2, confidence, class[, track]";

/// One detection, as the model gave it.
struct Detection {
  template <class Number>
  explicit Detection(std::span<const Number> numbers)
      : box{numbers[0], numbers[1], numbers[2], numbers[3]},
        confidence(numbers[4]),
        class_number(numbers[5]),
        track_id(numbers.size() > 6 ? numbers[6] : -1) {}

  Box box;
  double confidence;
  double class_number;
  double track_id;
};

/// `number` is not negative. A fraction usually means that the columns are in another order.
uint64_t whole_number(double number, std::string_view name) {
  if (number >= 0x1p53) {
    fail(ErrorCode::limit,
         "A detection's {} is {:g}, and has to be below 2^53, where floats start to round. A track "
         "id is -1 for none, and a larger one can be set on the region",
         name, number);
  }
  if (number != std::floor(number)) {
    fail(ErrorCode::invalid_argument,
         "A detection's {} is {:g}, which is not a whole number. The columns have to be {}", name,
         number, column_names);
  }
  return static_cast<uint64_t>(number);
}

/// Notices detections that are in another form, and would silently be left out.
/// A right model may give a few such boxes too, so this warns once in a process, and throws
/// nothing.
class FormCheck {
 public:
  void add(const Detection& found) {
    const auto [left, top, right, bottom] = found.box;
    is_any_swapped_ |= found.confidence == 0 && found.class_number > 0 && found.class_number < 1;
    const bool is_real = found.confidence > 0 && found.class_number >= 0;
    if (!is_real) return;
    is_any_inverted_ |= right < left || bottom < top;
    largest_ = std::max({largest_, right, bottom});
  }

  void warn() const {
    static std::atomic_flag has_warned;
    if (const char* const text = complaint(); text && !has_warned.test_and_set())
      log_unreported(text);
  }

 private:
  [[nodiscard]] const char* complaint() const {
    if (largest_ > 0 && largest_ < 1.5) {
      return "to_regions got boxes that all lie within one pixel. If they go from 0 to 1, multiply "
             "them by the tensor's width and height";
    }
    if (is_any_inverted_) {
      return "to_regions left out a box that ends before it starts. If the model gives widths and "
             "heights, convert them to corners: x1, y1, x2, y2";
    }
    if (is_any_swapped_) {
      return "to_regions left out a detection with a confidence of 0 and a fraction for its class. "
             "If the model gives the class first, swap those two columns";
    }
    return nullptr;
  }

  bool is_any_swapped_ = false;
  bool is_any_inverted_ = false;
  double largest_ = 0;
};

/// Gives nothing for padding, and for a detection below `min_confidence`.
std::optional<Region> region_of(const Detection& found, const SourceMap& map,
                                double min_confidence) {
  // Compare as floats, as the model's framework would. As a double, a float's 0.9 is below 0.9.
  const bool is_confident =
      std::isfinite(found.confidence) && float(found.confidence) >= float(min_confidence);
  const auto [left, top, right, bottom] = map.to_source(found.box);
  const bool is_wanted = is_confident && found.class_number >= 0 && right > left && bottom > top;
  if (!is_wanted) return std::nullopt;  // A NaN fails each of those comparisons.

  Region region{.x = left,
                .y = top,
                .width = right - left,
                .height = bottom - top,
                .confidence = found.confidence};
  if (found.track_id >= 0) region.track_id = whole_number(found.track_id, "track id");
  return region;
}

}  // namespace

Box SourceMap::to_source(const Box& box) const {
  Box result{};
  for (size_t i = 0; i < box.size(); ++i) {
    const size_t axis = i % 2;
    result[i] = std::clamp((box[i] * scale[axis]) + offset[axis], bounds[axis], bounds[axis + 2]);
  }
  return result;
}

std::vector<std::vector<Region>> BatchSources::to_regions(std::span<const Detections> detections,
                                                          const LabelOf& label_of,
                                                          double min_confidence) const {
  std::vector<std::vector<Region>> lists(frames.size());
  const auto add = [&](size_t frame_index, size_t class_number, Region& region) {
    std::optional<std::string> label = label_of ? label_of(class_number) : std::nullopt;
    region.label = label ? std::move(*label) : std::to_string(class_number);
    lists.at(frame_index).push_back(std::move(region));
  };
  for_each_region(detections, min_confidence, add);
  return lists;
}

void BatchSources::for_each_region(std::span<const Detections> detections, double min_confidence,
                                   const RegionTaker& take) const {
  if (detections.size() != rows.size()) {
    fail(ErrorCode::invalid_argument,
         "There are detections for {} rows, and the batch has {}. Give those of each row",
         detections.size(), rows.size());
  }
  if (std::isnan(min_confidence)) fail(ErrorCode::invalid_argument, "min_confidence is NaN");

  FormCheck form;
  for (size_t row = 0; row < rows.size(); ++row) {
    const size_t columns = detections[row].columns;
    const auto add_regions = [&](auto values) {
      if (!values.empty() && (columns < 6 || columns > 7 || values.size() % columns != 0)) {
        fail(ErrorCode::invalid_argument,
             "Row {} has {} numbers in {} columns. The columns have to be {}", row, values.size(),
             columns, column_names);
      }
      for (; !values.empty(); values = values.subspan(columns)) {
        const Detection found(values.first(columns));
        form.add(found);
        if (auto region = region_of(found, rows[row].map, min_confidence))
          take(rows[row].frame_index, whole_number(found.class_number, "class"), *region);
      }
    };
    std::visit(add_regions, detections[row].values);
  }
  form.warn();
}

}  // namespace cudaring
