/* Offer, take, revoke, release and death, between one producer and one consumer.
 *
 * Consumers share no state, so one stands for all: a slot is free when it is free for each. Every
 * access to the page is a step of its own, and memory is sequentially consistent. Either side may
 * die between any two steps, and a frozen one is one that is not scheduled.
 *
 * -DLOSSLESS selects that delivery, and -DNAP a consumer that waits on its futex and not on the
 * doorbell. Each -DBUG_... plants a fault that the check has to find. */

#define FRAMES 4
#define QUEUE 2
#define MAX_HELD 1
#define CELLS (QUEUE + MAX_HELD)
#define SLOTS (CELLS + 1)

#define EMPTY 0
#define OFFERED 1
#define TAKEN 2
#define RELEASED 3
#define WORD(sequence, state) ((sequence) * 4 + (state))
#define STATE(word) ((word) % 4)
#define SEQUENCE(word) ((word) / 4)

#define AWAKE 0
#define NAPPING 1
#define ALERTED 2

/* What both sides can reach. */
byte cell[CELLS];
byte last_offered;
byte pixels[SLOTS];       /* The frame that each slot holds. */
byte slot_of[FRAMES + 1]; /* The ring's entries. */
bool ended;
bool consumer_asleep, producer_asleep;
bool consumer_bell, producer_bell;
byte nap;
bool in_futex; /* The kernel has the consumer in its queue. */

/* A hang-up, which the kernel makes after a process's last step. */
bool consumer_dead, producer_dead;

/* The producer's private state. */
byte ledger[CELLS];
bool in_use[SLOTS];
byte queued, held;
bool admitted = true;
bool producer_finished;

inline ring(asleep, bell) {
  if
  :: atomic { asleep -> asleep = false }; bell = true
  :: else
  fi
}

/* ProducerDoorbell::alert_consumer(), which a producer may leave out. */
inline alert() {
#ifdef NAP
  if
#ifdef BUG_ALERT_WITHOUT_WAKING
  :: atomic { nap == NAPPING -> nap = ALERTED }
#else
  :: atomic { nap == NAPPING -> nap = ALERTED }; in_futex = false
#endif
  :: skip
  fi
#else
  skip
#endif
}

/* ProducerDoorbell::wake_consumer(). */
inline wake() {
#ifdef NAP
  if
  :: atomic { nap == NAPPING -> nap = AWAKE }; in_futex = false
  :: atomic { nap != NAPPING -> nap = AWAKE }
  fi
#else
  ring(consumer_asleep, consumer_bell)
#endif
}

inline forget(index) {
  if
  :: STATE(ledger[index]) == OFFERED -> queued--
  :: else -> held--
  fi;
  in_use[slot_of[SEQUENCE(ledger[index])]] = false;
  ledger[index] = EMPTY
}

/* Ledger::observe(): one load from the page, and private work. */
inline observe(index) {
  d_step {
    if
    :: cell[index] != ledger[index] ->
      /* An honest consumer is never accused of corrupting its page. */
      assert(SEQUENCE(cell[index]) == SEQUENCE(ledger[index]) && STATE(cell[index]) >= TAKEN);
      if
      :: STATE(ledger[index]) == OFFERED -> ledger[index]++; queued--; held++
      :: else
      fi;
      if
#ifdef BUG_FREE_WHEN_TAKEN
      :: forget(index)
#else
      :: STATE(cell[index]) == RELEASED -> forget(index)
      :: else
#endif
      fi
    :: else
    fi
  }
}

inline observe_all(state) {
  for (i : 0 .. CELLS - 1) {
    if
    :: STATE(ledger[i]) == state -> observe(i)
    :: else
    fi
  }
}

/* Ledger::collect(), and ConsumerSet::remove() after a hang-up. */
inline collect() {
  if
  :: d_step {
      admitted && consumer_dead;
      admitted = false;
#ifndef BUG_KEEP_SLOTS_OF_THE_DEAD
      for (i : 0 .. CELLS - 1) {
        if
        :: ledger[i] != EMPTY -> forget(i)
        :: else
        fi
      }
#endif
      i = 0
    }
  :: else ->
#ifdef BUG_COLLECT_RELEASES_FIRST
    observe_all(TAKEN);
    observe_all(OFFERED);
#else
    observe_all(OFFERED);
    observe_all(TAKEN);
#endif
    assert(held <= MAX_HELD) /* An honest consumer is never found to hold too many frames. */
  fi
}

/* Ledger::make_room(). */
inline revoke_old_offers() {
  for (i : 0 .. CELLS - 1) {
    if
    :: STATE(ledger[i]) == OFFERED && SEQUENCE(ledger[i]) + QUEUE <= frame ->
      if
#ifdef BUG_REVOKE_WITHOUT_SWAP
      :: cell[i] == ledger[i] -> d_step { cell[i] = EMPTY; forget(i) }
#else
      :: d_step { cell[i] == ledger[i] -> cell[i] = EMPTY; forget(i) }
#endif
      :: else -> observe(i)
      fi
    :: else
    fi
  }
  collect()
}

/* wait_out() in lib/frames/producer/pacer.cpp. */
inline wait_for_room() {
  do
  :: admitted && queued == QUEUE ->
    producer_asleep = true;
#ifndef BUG_PRODUCER_SLEEPS_WITHOUT_LOOKING
    collect();
#endif
    if
    :: admitted && queued == QUEUE ->
      atomic { producer_bell || consumer_dead -> producer_bell = false };
      collect()
    :: else
    fi
  :: else -> break
  od
}

active proctype producer() provided (!producer_dead) {
  byte frame, slot, i;
  for (frame : 1 .. FRAMES) {
    alert();
    collect();
    d_step {
      for (slot : 0 .. SLOTS - 1) {
        if
        :: !in_use[slot] -> break
        :: else
        fi
      }
      assert(slot < SLOTS); /* The room promised at admission is enough. */
      pixels[slot] = frame;
      slot_of[frame] = slot
    }
#ifdef LOSSLESS
    wait_for_room();
    alert();
#else
    alert();
    revoke_old_offers();
#endif
    if
    :: admitted ->
      d_step {
        for (i : 0 .. CELLS - 1) {
          if
          :: ledger[i] == EMPTY -> break
          :: else
          fi
        }
        assert(i < CELLS);
        ledger[i] = WORD(frame, OFFERED);
        cell[i] = ledger[i];
        in_use[slot] = true;
        queued++
      }
      last_offered = frame;
      wake()
    :: else
    fi
  }
  ended = true;
  wake();

  /* Every consumer goes in the end, and all its slots come back. */
  consumer_dead;
  collect();
  for (i : 0 .. SLOTS - 1) {
    assert(!in_use[i])
  }
  producer_finished = true
}

/* Connection::state() and OfferQueue::oldest_offer(). */
inline look() {
  over = ended || producer_dead;
#ifdef BUG_SCAN_PAST_LAST_OFFERED
  newest = FRAMES;
#else
  newest = last_offered;
#endif
  word = EMPTY;
  for (i : 0 .. CELLS - 1) {
    if
    :: d_step {
        STATE(cell[i]) == OFFERED && SEQUENCE(cell[i]) <= newest && (!word || cell[i] < word);
        word = cell[i];
        index = i
      }
    :: else
    fi
  }
}

inline ask_to_be_woken() {
#ifdef NAP
  nap = NAPPING
#else
  consumer_asleep = true
#endif
}

/* A nap has no time-out here, which would hide a lost wake-up. The spin after an alert may end at
 * any moment, so it is no step at all. */
inline sleep_until_woken() {
#ifdef NAP
#ifdef BUG_NAP_IGNORES_THE_WORD
  in_futex = true;
#else
  in_futex = nap == NAPPING;
#endif
  atomic { !in_futex || producer_dead -> in_futex = false; asked = false }
#else
  atomic { consumer_bell || producer_dead -> consumer_bell = false; asked = false }
#endif
}

active proctype consumer() provided (!consumer_dead) {
  byte word, index, newest, last_taken, i;
  bool over, asked;
  do
  :: look();
    if
    :: word != EMPTY ->
      asked = false;
      if
#ifdef BUG_TAKE_WITHOUT_SWAP
      :: cell[index] == word -> cell[index] = word + 1;
#elif defined(BUG_TAKE_IGNORES_SEQUENCE)
      :: atomic { STATE(cell[index]) == OFFERED -> cell[index]++ };
#else
      :: atomic { cell[index] == word -> cell[index] = word + 1 };
#endif
#ifdef LOSSLESS
        assert(SEQUENCE(word) == last_taken + 1);
#endif
        assert(SEQUENCE(word) > last_taken);
        last_taken = SEQUENCE(word);
        ring(producer_asleep, producer_bell);
        assert(pixels[slot_of[last_taken]] == last_taken); /* Unchanged while it is held. */
        cell[index] = WORD(last_taken, RELEASED)
      :: else
      fi
    :: word == EMPTY && over -> break
    :: word == EMPTY && !over && !asked ->
      ask_to_be_woken();
      asked = true;
#ifdef BUG_CONSUMER_SLEEPS_WITHOUT_LOOKING
      goto sleep
#endif
    :: word == EMPTY && !over && asked ->
sleep:
      skip;
      sleep_until_woken()
    fi
  od;
  assert(producer_dead || last_taken == FRAMES); /* The last frame comes before the end. */
  consumer_dead = true
}

/* At most one side is killed. Once nothing can move, each that lives has to have reached its end. */
init {
  if
  :: consumer_dead = true
  :: producer_dead = true
  :: skip
  fi;
  timeout;
  assert(consumer_dead && (producer_dead || producer_finished))
}
