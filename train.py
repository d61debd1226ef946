"""Run `python train.py --help` for the options."""

import sys

from ddpg.cli import main

if __name__ == "__main__":
    sys.exit(main(script="train"))
