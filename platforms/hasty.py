"""The command `ddpg` with short fits and searches, which no setting gives. Under QEMU, full ones take too long."""

from ddpg.cli import program
from ddpg.evaluation import pid_tuning
from ddpg.identification import fitting
from ddpg.training import handover

if __name__ == "__main__":
    fitting.ITERATIONS = 20
    pid_tuning.TUNING_STEPS = 3000
    handover.MATCH_EPISODES = 3
    program()
