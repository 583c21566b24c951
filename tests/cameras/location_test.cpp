#include "gst/camera/source/location.hpp"

#include <doctest/doctest.h>
#include <gst/gst.h>

#include "cudaring/error.hpp"

namespace cudaring::camera {

TEST_CASE("a password is taken from a URI as it is typed") {
  gst_init(nullptr, nullptr);
  for (const std::string password :
       {"plain", "p@ss", "pa/ss", "p@ss#1", "p:ss", "p ss", "100%", "p?ss", ""}) {
    const Location location("RTSP://admin:" + password + "@[::1]:554/a?b=c");
    CHECK(location.uri == "rtsp://[::1]:554/a?b=c");
    CHECK(location.host == "::1");
    CHECK(location.user == "admin");
    CHECK(location.password == password);
  }
  CHECK(Location("rtsp://me%40home:p%40ss%2Fw@host").password == "p@ss/w");
  CHECK(Location("rtsp://me@home:pass@host").user == "me@home");
  CHECK(Location("rtsp://host/a@b").uri == "rtsp://host/a@b");
}

TEST_CASE("a URI whose host is not clear is refused, and not quoted") {
  gst_init(nullptr, nullptr);
  for (const char* const uri :
       {"rtsp://admin:s3@cr/3t@host", "rtsp://admin:123/s3@host", "rtsp://admin:s3@cr?3t@host",
        "rtsp://admin:s3cr3t", "rtsp://a:s3@host/x?mail=me@home"}) {
    CHECK_THROWS_WITH_AS(Location{uri}, doctest::Contains("with %40 for any other @"), Error);
    CHECK(redacted_uri(uri) == "***");
  }
}

TEST_CASE("no credential and no value of a query is shown") {
  gst_init(nullptr, nullptr);
  CHECK(redacted_uri("rtsp://me:s3@host/a?sig=s3&s3&x=s 3") == "rtsp://host/a?sig=***&***&x=***");
  CHECK(redacted_uri("rtsp://host/a;pw=s3;id=s3") == "rtsp://host/a;pw=***;id=***");
  CHECK(redacted_uri("rtsp://host/a_password=s3;s3&b") == "rtsp://host/a_password=***&b");
  CHECK(redacted_uri("rtsp://host/user=s3&password=s3&channel=1") ==
        "rtsp://host/user=***&password=***&channel=1");
  CHECK(Location("rtsp://host").redact("No rtsp://me:s3@other/a?b=s3&c=s3 & so on") ==
        "No rtsp://other/a?b=***&c=*** & so on");
}

}  // namespace cudaring::camera
