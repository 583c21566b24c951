#include "frames/producer/housekeeper.hpp"

namespace cudaring::producer {
namespace {

/// How often the GPU is checked and spare slots are looked for, while the producer is active.
constexpr std::chrono::milliseconds chores_period{50};

}  // namespace

Deadline Housekeeper::operator()() {
  if (next_chores_.passed()) do_chores();
  if (state_.is_active()) next_chores_ = std::min(next_chores_, Deadline(chores_period));
  return next_chores_;
}

void Housekeeper::do_chores() {
  const Backend& backend = state_.backend();
  backend.dispose(state_.remove_spare_slots());
  const ProducerState::Chores chores = state_.chores();
  const bool quiet = std::exchange(activity_seen_, chores.activity) == chores.activity;

  // idle() throws if the CUDA context has failed. The producer then shuts down, since the
  // consumers' streams would otherwise wait for ever.
  const bool gpu_idle = !backend.signaller() || backend.signaller()->idle();
  if (quiet && gpu_idle) state_.rest(chores.activity);

  // A release wakes nobody, so spare slots are looked for until none can turn up.
  next_chores_ = chores.may_have_spare_slots ? Deadline(SlotPool::spare_time) : Deadline();
}

}  // namespace cudaring::producer
