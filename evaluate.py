"""Run `python evaluate.py --help` for the options."""

from ddpg.cli import program

if __name__ == "__main__":
    program("evaluate")
