"""The command line of `tools/dev chaos`."""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path

from faults.chaos.cast import Broken, Cast
from faults.chaos.faults import Faults
from faults.chaos.gauges import Gauges
from faults.chaos.replays import ReplayChaos
from support import machine


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/dev chaos",
        description="One producer and 8 consumers that check every byte, under random faults.",
    )
    add = parser.add_argument
    add("--seconds", type=float, default=60, help="least time under faults (default 60)")
    add("--min-frames", type=int, default=0, help="go on until this many frames are verified")
    add("--min-faults", type=int, default=0, help="go on until this many faults are made")
    add("--seed", type=int, default=random.randrange(10**6), help="fixes the order of the faults")
    add("--backend", choices=("host", "timeline", "stream"), help="default: timeline on a GPU")
    add("--packets", action="store_true", help="a ring of packets, with 5 consumers and no GPU")
    add("--replays", action="store_true", help="a served camera, and faults in its replays")
    add(
        "--gap-ms",
        type=float,
        help="mean time between faults (default 40, and 250 on a GPU or with replays)",
    )
    add("--shared-gpu", action="store_true", help="others use the GPU: do not judge its memory")
    add("--remove", default="", help="take a protection out, such as `wait`, to see this fail")
    options = parser.parse_args()
    if options.packets:
        options.backend = "host"
    options.backend = options.backend or ("timeline" if machine.has_gpu() else "host")
    if options.gap_ms is None:
        options.gap_ms = 40 if options.backend == "host" and not options.replays else 250
    return options


def play(cast: Cast, faults: Faults, gauges: Gauges, options: argparse.Namespace) -> None:
    def under_faults(share: float, spare_producer: bool) -> None:
        """Until that share of each goal is reached."""
        while (
            faults.seconds < share * options.seconds
            or faults.total < share * options.min_faults
            or cast.verified < share * options.min_frames
        ):
            faults.strike(spare_producer)
        faults.thaw_all()
        print(f"{faults.seconds:.0f} s under faults: {faults.total} made, {cast.verified} frames")
        sys.stdout.flush()

    cast.start()
    faults.warm_up()
    gauges.read("warm")
    under_faults(0.6, spare_producer=False)
    gauges.read("middle")
    under_faults(1, spare_producer=True)  # Only one that lives on can show a leak.
    gauges.read("end")
    cast.finish()
    gauges.check_flat()


def run_replays(options: argparse.Namespace) -> int:
    problem = None
    with tempfile.TemporaryDirectory(prefix="cudaring-", dir="/tmp") as folder:
        chaos = ReplayChaos(Path(folder), options.backend, options.seed)
        try:
            chaos.run(options.seconds, options.min_faults, options.gap_ms / 1000)
        except Broken as broken:
            problem = broken
        finally:
            chaos.close()
    print(f"faults: {chaos.faults.total()} {dict(chaos.faults)}")
    print(f"frames verified: {chaos.checked['live']} live, {chaos.checked['replayed']} replayed")
    print(f"FAILED: {problem}" if problem else "PASSED")
    return 1 if problem else 0


def main() -> int:
    options = parse_arguments()
    print(f"chaos: seed {options.seed}, back end {options.backend}", flush=True)
    if options.replays:
        return run_replays(options)
    start = time.monotonic()
    problem = None
    with tempfile.TemporaryDirectory(prefix="cudaring-", dir="/tmp") as folder:
        cast = Cast(folder + "/ring", options.backend, options.remove, options.packets)
        faults = Faults(cast, options.seed, options.gap_ms / 1000)
        gauges = Gauges(cast, judge_gpu=not options.shared_gpu)
        try:
            play(cast, faults, gauges, options)
        except Broken as broken:
            problem = broken
        except TimeoutError as error:
            problem = Broken("hang", str(error))
        finally:
            cast.kill_all()

    found = problem.kind if problem else ""
    kinds = ", ".join(f"{count} {name}" for name, count in sorted(faults.counts.items()))
    print(f"seconds: {time.monotonic() - start:.1f}")
    print(f"frames published: {cast.published}")
    print(f"frames verified: {cast.verified}")
    print(f"frames torn and reported unfinished: {cast.unfinished}")
    print(f"faults: {faults.total} ({kinds})")
    print(f"size changes: {faults.size_changes}")
    # The run stops at the first of these.
    for label, kind in ("torn frames", "torn"), ("hangs", "hang"), ("lossless losses", "loss"):
        print(f"{label}: {int(found == kind)}")
    print(gauges.table())
    print(f"FAILED: {problem}" if problem else "PASSED")
    return 1 if problem else 0


if __name__ == "__main__":
    sys.exit(main())
