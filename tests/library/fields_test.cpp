// Options and frame descriptions by name: the way in which the released structs are extended.
#include "library/rig.hpp"

namespace cudaring::test {

TEST_CASE_FIXTURE(Rig, "options by name override those of the struct") {
  producer.reset();
  producer.emplace(producer_options(), Fields{{"max_slots", 40}});
  Consumer consumer(consumer_options(),
                    {{"name", "model"}, {"delivery", "latest"}, {"max_held", 7}});
  REQUIRE(producer->wait_for_consumers(1, patience) == Status::ok);

  const Fields stats = producer->all_stats();
  CHECK(stats.get<int>("max_slots") == 40);
  const Fields peer = stats.get<std::vector<Fields>>("consumers").at(0);
  CHECK(peer.get<std::string>("name") == "model");
  CHECK(peer.get<std::string>("delivery") == "latest");
  CHECK(peer.get<int>("max_held") == 7);
}

TEST_CASE_FIXTURE(Rig, "what to_fields gives is accepted again, and has the defaults") {
  const Fields defaults = to_fields(ConsumerOptions());
  CHECK(defaults.get<int>("buffer_size") == 3);
  CHECK(defaults.get<std::string>("reconnect") == "auto");
  CHECK(defaults.get<int64_t>("connection_timeout_ns") == 5'000'000'000);
  CHECK(to_fields(ProducerOptions()).get<std::string>("memory") == "auto");

  producer.reset();
  producer.emplace(ProducerOptions(), to_fields(producer_options()));
  ConsumerOptions options = consumer_options(Delivery::lossless);
  options.connection_timeout = forever;
  const Consumer consumer({}, to_fields(options));
  REQUIRE(producer->wait_for_consumers(1, patience) == Status::ok);
  CHECK(producer->memory() == memory());
  CHECK(producer->stats().consumers.at(0).delivery == Delivery::lossless);
}

TEST_CASE_FIXTURE(Rig, "a field that is unknown, or of the wrong type or value, is named") {
  const auto refusal = [&](const Fields& more) {
    return error_of([&] { const Consumer consumer(consumer_options(), more); });
  };
  CHECK(refusal({{"from_the_future", true}}).code() == ErrorCode::incompatible);
  CHECK(mentions(refusal({{"from_the_future", true}}), "no consumer option \"from_the_future\""));
  CHECK(mentions(refusal({{"max_held", "many"}}), "\"max_held\" has another type"));
  CHECK(mentions(refusal({{"max_held", -1}}), "\"max_held\" is out of range"));
  CHECK(mentions(refusal({{"max_held", 5000}}), "Over the limit"));
  CHECK(mentions(refusal({{"delivery", 1}}), "\"delivery\" has another type"));
  CHECK(mentions(refusal({{"delivery", "newest"}}), "Use one of: drop-oldest, latest, lossless"));
}

TEST_CASE_FIXTURE(Rig, "a frame's description passes on by name") {
  const auto consumer = join(consumer_options());
  const std::vector metadata{std::byte{1}, std::byte{2}};
  const std::optional<Slot> slot = producer->acquire(layout);
  REQUIRE(producer->publish(*slot, {.pts_ns = 1, .flags = 64}, nullptr, patience,
                            {{"pts_ns", 5}, {"metadata", metadata}}) == Status::ok);
  const Fields first = take(*consumer).all_info();
  CHECK(first.get<int64_t>("pts_ns") == 5);

  REQUIRE(producer->publish(*slot, {}, nullptr, patience, first) == Status::ok);
  const Frame second = take(*consumer);
  CHECK(second.info().pts_ns == 5);
  CHECK(second.info().flags == 64);
  CHECK(std::ranges::equal(second.info().metadata, metadata));

  const Error error =
      error_of([&] { producer->publish(*slot, {}, nullptr, patience, {{"pts", 5}}); });
  CHECK(mentions(error, "no frame field \"pts\""));
  CHECK(producer->stats().frames == 2);
}

}  // namespace cudaring::test
