"""Count one part's primes. The parts "fail" and "stall" do that instead."""

from pathlib import Path

import hydra
import steps


@hydra.main(version_base=None)
def main(config):
    if config.part in ("fail", "stall"):
        getattr(steps, config.part)()
    Path(f"part{config.part}").write_text(f"{steps.count_primes(config.part)}\n")


if __name__ == "__main__":
    main()
