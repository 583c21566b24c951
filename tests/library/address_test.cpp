// The socket's file: where it is, and what happens when it goes.
#include <sys/stat.h>

#include <fstream>
#include <mutex>

#include "library/rig.hpp"

namespace cudaring::test {
namespace {

namespace fs = std::filesystem;

class Warnings {
 public:
  [[nodiscard]] auto collector() {
    return [this](const ProducerEvent& event) {
      const std::scoped_lock lock(mutex_);
      if (event.kind == ProducerEvent::Kind::warning) text_ += event.message + "\n";
    };
  }

  [[nodiscard]] bool eventually_have(std::string_view part) {
    return eventually([&] {
      const std::scoped_lock lock(mutex_);
      return text_.find(part) != std::string::npos;
    });
  }

 private:
  std::mutex mutex_;
  std::string text_;
};

}  // namespace

TEST_CASE_FIXTURE(Rig, "a connection timeout of 0 tries once, and a failure has its cause") {
  ConsumerOptions options = consumer_options();
  options.connection_timeout = 0s;
  const auto consumer = join(options);
  CHECK(publish(1) == Status::ok);
  CHECK(take(*consumer).info().offset == 1);

  options.address = folder / "abandoned";
  REQUIRE(mknod(options.address.c_str(), S_IFSOCK | 0600, 0) == 0);
  Consumer other(options);
  CHECK(error_of([&] { (void)take(other); }).cause() == ErrorCause::abandoned);
}

TEST_CASE_FIXTURE(Rig, "a producer whose socket is deleted warns, and listens again") {
  Warnings warnings;
  address = folder / "cameras/door";
  ProducerOptions options = producer_options();
  options.on_event = warnings.collector();
  options.permissions = 0660;
  producer.emplace(options);
  const auto early = join(consumer_options());

  SUBCASE("the file") {
    fs::remove(address);
  }
  SUBCASE("its folder") {
    fs::remove_all(folder / "cameras");
  }
  SUBCASE("with something else in its place for a while") {
    std::ofstream(folder / "other") << "text";
    fs::rename(folder / "other", address);
    CHECK(warnings.eventually_have("No new consumer can join"));
    CHECK(fs::file_size(address) == 4);
    fs::remove(address);
  }
  CHECK(warnings.eventually_have("listens there again"));
  CHECK(fs::status(address).permissions() == fs::perms(0660));
  const auto late = join(consumer_options());
  publish(1);
  CHECK(drain(*early) == drain(*late));
  producer.reset();
}

TEST_CASE_FIXTURE(Rig,
                  "a relative address stays the same file when the working directory changes") {
  const fs::path start = fs::current_path();
  const std::string deep = folder / std::string(120, 'd');  // Too long for a socket's name.
  fs::create_directories(deep);
  fs::current_path(deep);
  address = "relative";
  Consumer consumer(consumer_options());
  producer.emplace(producer_options());
  fs::current_path(folder / "");
  REQUIRE(producer->wait_for_consumers(1, patience) == Status::ok);

  producer->abort();
  CHECK(fs::is_empty(deep));
  fs::current_path(deep);
  producer.emplace(producer_options());
  fs::current_path(start);
  CHECK(producer->wait_for_consumers(1, patience) == Status::ok);
}

TEST_CASE("a refused address leaves nothing behind") {
  const Folder folder;
  for (const char* const name : {"new/", "new/.", "new/inner/.."}) {
    const Error error =
        error_of([&] { Producer({.address = folder / name, .memory = Memory::host}); });
    CHECK(error.code() == ErrorCode::address);
    CHECK(mentions(error, "names a folder"));
    CHECK(mentions(error_of([&] { Consumer({.address = folder / name}); }), "names a folder"));
  }
  CHECK(mentions(error_of([&] { Producer({.address = folder / "new/ring", .max_slots = 1}); }),
                 "max-slots"));
  CHECK(fs::is_empty(folder / ""));
}

}  // namespace cudaring::test
