"""Learn Atari Pong from pixels, until the last 20 games average 18 and the saved policy does too.

    python run_pong.py
    python run_pong.py --workers 4 --seed 1

It takes every flag of `a3c train`. In Python, the same run is `a3c.train("PongNoFrameskip-v4")`.
"""

import sys

from a3c.cli import main

if __name__ == "__main__":
    # The target is spelled out so that it holds even when a limit such as --steps is given.
    sys.exit(main(["train", "PongNoFrameskip-v4", "--target-return", "18", *sys.argv[1:]]))
