#pragma once

#include <list>

#include "base/mutex.hpp"

namespace cudaring::camera {

/// A place in the line of a process's replays. The first few may decode at full speed.
class ReplayTurn {
 public:
  static constexpr size_t most_at_once = 8;

  ReplayTurn() {
    const Lock lock(line().mutex);
    line().turns.push_back(this);
  }
  ReplayTurn(const ReplayTurn&) = delete;
  ReplayTurn& operator=(const ReplayTurn&) = delete;
  ~ReplayTurn() { give_up(); }

  /// Leaves the line. Any thread may call it, any number of times.
  void give_up() const {
    const Lock lock(line().mutex);
    if (line().turns.remove(this) > 0) line().moved.notify_all();
  }

  /// False if the deadline passes before the turn comes.
  [[nodiscard]] bool wait(Deadline deadline) const {
    const Lock lock(line().mutex);
    const std::list<const ReplayTurn*>& turns = line().turns;
    while (size_t(std::distance(turns.begin(), std::ranges::find(turns, this))) >= most_at_once) {
      if (deadline.passed()) return false;
      line().moved.wait(line().mutex, deadline);
    }
    return true;
  }

 private:
  struct Line {
    Mutex mutex;
    ConditionVariable moved;
    std::list<const ReplayTurn*> turns;
  };
  static Line& line() {
    static auto* const line = new Line;  // Never destroyed, since threads may use it at exit.
    return *line;
  }
};

}  // namespace cudaring::camera
