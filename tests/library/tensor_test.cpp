// Tensors, and frames that are passed on with regions.
#include <numeric>

#include "library/rig.hpp"

namespace cudaring::test {
namespace {

std::vector<std::byte> contents_of(Frame& frame) {
  std::vector<std::byte> bytes(frame.layout().planes[0].row_bytes);
  const PlaneData target{bytes.data(), bytes.size()};
  frame.copy_to({&target, 1}, Memory::host);
  return bytes;
}

}  // namespace

TEST_CASE("every DLPack type has a name that leads back to it") {
  for (int code = 0; code < 256; ++code) {
    for (const uint8_t bits : {1, 4, 6, 8, 16, 128}) {
      for (const uint16_t lanes : {1, 2, 65535}) {
        const ElementType dtype{static_cast<uint8_t>(code), bits, lanes};
        REQUIRE(element_type_named(element_type_name(dtype)) == dtype);
      }
    }
  }
  CHECK(element_type_named("bfloat16") == ElementType{4, 16});
  CHECK(element_type_named("float8_e4m3fn") == ElementType{10, 8});
  CHECK(element_type_named("float4_e2m1fn_x2") == ElementType{17, 4, 2});
  for (const char* const name : {"", "float", "half", "int08", "int8 ", "int300", "code2_16"}) {
    CHECK(mentions(error_of([&] { element_type_named(name); }), "is not a dtype"));
  }
}

TEST_CASE("a tensor is compact, and bounded") {
  const ElementType four_bits{17, 4};
  CHECK(tensor_bytes({{3, 3}, four_bits}) == 5);
  CHECK(tensor_bytes({{}, {2, 64}}) == 8);
  CHECK(tensor_bytes({{0, 6}, {2, 32}}) == 0);
  const TensorType largest{{1 << 15, 1 << 15}, {2, 32}};
  const Layout layout = tensor_layout(largest);
  validate(layout);
  CHECK(
      (layout.size == limits::tensor_bytes && tensor_in(layout, tensor_caps(largest)) == largest));

  for (const TensorType& type :
       {TensorType{{(int64_t{4} << 30) + 1}}, TensorType{{INT64_MAX, INT64_MAX, 4}},
        TensorType{std::vector<int64_t>(9, 1)}}) {
    CHECK(error_of([&] { tensor_bytes(type); }).code() == ErrorCode::limit);
  }
  CHECK(mentions(error_of([] { tensor_bytes({{2, -1}}); }), "(2, -1)"));
}

TEST_CASE("caps that do not fit a tensor's bytes are a violation") {
  const TensorType type{{2, 3}, {2, 16}};
  const std::string caps = tensor_caps(type);
  CHECK(caps == "application/x-cudaring-tensor, dtype=(string)float16, shape=(string)2x3");
  for (const char* const more : {"0", "x2", "x", "x-1", "y", "x1x1x1x1x1x1x1"}) {
    CHECK(error_of([&] { (void)tensor_in(tensor_layout(type), caps + more); }).code() ==
          ErrorCode::protocol);
  }
  CHECK(!tensor_in(tensor_layout(type), "video/x-raw"));
}

TEST_SUITE_BEGIN("backends");

TEST_CASE_FIXTURE(Rig, "tensors of changing sizes cross whole, in the same slots") {
  const auto consumer = join(consumer_options());
  std::vector<int32_t> values(size_t{3} * 256 * 256);
  std::iota(values.begin(), values.end(), 0);
  const Bytes bytes = std::as_bytes(std::span(values));
  const ConstPlaneData plane{bytes.data()};
  for (const int64_t rows : {3, 1, 2, 0}) {
    const TensorType type{{rows, 256, 256}, element_type_named("int32")};
    REQUIRE(producer->publish_tensor(type, {.planes = {&plane, 1}}, {.pts_ns = rows}) ==
            Status::ok);
    Frame frame = take(*consumer);
    CHECK(
        (frame.tensor() == type && frame.clone().tensor() == type && frame.info().pts_ns == rows));
    CHECK(frame.layout().size == bytes.size());
    if (rows > 0) CHECK(std::ranges::equal(contents_of(frame), bytes.first(tensor_bytes(type))));
  }
}

TEST_CASE_FIXTURE(Rig, "a tensor is written in place, and its slot may hold a picture next") {
  const auto consumer = join(consumer_options());
  const TensorType type{{64, 64}};
  const Layout as_picture = {"GRAY8", 4096, 1, {{0, 4096, 4096, 1}}, 4096};
  work_before_write = long_work / 20;
  {
    const std::optional<Slot> slot = producer->acquire_tensor(type, producer->stream());
    pattern->work(work_before_write, producer->stream());
    pattern->fill(slot->data(), as_picture, 7, producer->stream());
    producer->publish(*slot, {}, producer->stream());
  }
  Frame frame = take(*consumer);
  CHECK(frame.tensor() == type);
  pattern->verify(0, frame.read_on(reading.get()), as_picture, 7, reading.get());
  CHECK(!pattern->torn(0));
  frame.release();

  layout = as_picture;
  for (uint64_t number = 1; number <= 3; ++number) {
    publish(number);
    CHECK(!take(*consumer).tensor());
  }
}

TEST_CASE_FIXTURE(Rig, "a frame is passed on with regions, and its batch as a tensor") {
  const auto consumer = join(consumer_options());
  publish(7);
  Frame first = take(*consumer);
  const std::vector<Region> regions{{"cat", 1.5, 2, 30, 40, 0.25, 9}, {"", -5, 0, 0, 0}};
  REQUIRE(producer->publish(first, regions) == Status::ok);
  Frame second = take(*consumer);
  CHECK(
      (second.regions() == regions && second.origin() == first.origin() && second.sequence() == 2));
  CHECK((intact(second) && second.metadata().empty()));

  Frame* const frames[] = {&first, &second};
  const Batch batch = to_tensor(frames, {.width = 8, .height = 4, .dtype = DataType::float16});
  REQUIRE(producer->publish_tensor(batch.tensor()) == Status::ok);
  Frame third = take(*consumer);
  CHECK(third.tensor() == TensorType{{2, 3, 4, 8}, {2, 16}});
  const BatchTensor expected = batch.tensor().copy_to(Memory::host);
  CHECK(std::ranges::equal(contents_of(third), std::span(expected.read_on(), 384)));
}

TEST_CASE_FIXTURE(Rig, "a clone is passed on with what has been drawn on it so far") {
  const auto consumer = join(consumer_options());
  publish(1);
  Frame clone = take(*consumer).clone();
  REQUIRE(producer->publish(clone) == Status::ok);  // Nothing is allocated or imported after it.
  REQUIRE(drain(*consumer).size() == 1);

  std::byte* const pixels = clone.write_on(reading.get());
  pattern->work(long_work, reading.get());
  pattern->fill(pixels, clone.layout(), 2, reading.get());
  REQUIRE(producer->publish(clone, {}, patience, {{"offset", uint64_t{2}}}) == Status::ok);
  pattern->fill(pixels, clone.layout(), 3, reading.get());
  Frame passed = take(*consumer);
  CHECK(intact(passed));
}

TEST_SUITE_END();

}  // namespace cudaring::test
