// The work that is done once for all viewers, and only while one of them needs it.
#pragma once

#include <map>

#include "view/jpeg_encoder.hpp"
#include "view/tiles.hpp"

namespace cudaring::command {

/// Gives everyone who asks with the same arguments the same object. It ends with its last user.
template <class Object, class... Arguments>
class SharedObjects {
 public:
  std::shared_ptr<Object> get(const Arguments&... arguments) {
    const Lock lock(mutex_);
    std::erase_if(objects_, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<Object>& known = objects_[{arguments...}];
    std::shared_ptr<Object> object = known.lock();
    if (!object) known = object = std::make_shared<Object>(arguments...);
    return object;
  }

 private:
  Mutex mutex_;
  std::map<std::tuple<Arguments...>, std::weak_ptr<Object>> objects_ GUARDED_BY(mutex_);
};

using JpegEncoders = SharedObjects<JpegEncoder, std::string, uint32_t>;

struct SharedByViewers {
  SharedObjects<TileSurvey, std::vector<std::string>> surveys;
  JpegEncoders encoders;
};

}  // namespace cudaring::command
