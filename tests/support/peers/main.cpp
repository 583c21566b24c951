// Usage: peer ROLE [KEY=VALUE...]. The roles are one program, since that builds far sooner.
#include <map>

#include "support/peers/program.hpp"

int main(int count, char** arguments) {
  using namespace cudaring::peers;
  const std::map<std::string_view, int (*)(int, char**)> roles{
      {"producer", run_producer},
      {"consumer", run_consumer},
      {"relay", run_relay},
      {"packet_producer", run_packet_producer},
      {"packet_consumer", run_packet_consumer}};
  return roles.at(count > 1 ? arguments[1] : "")(count - 1, arguments + 1);
}
