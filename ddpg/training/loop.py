"""The training loop."""

import time
from collections.abc import Callable

from ddpg.errors import Interrupted
from ddpg.training.feeds import take_step
from ddpg.training.results import Callback, Progress, TrainResult
from ddpg.training.run import Run

WATCH_EVERY_SECONDS = 0.1


def train_run(
    run: Run, callback: Callback | None = None, watch: Callable[[Progress], None] | None = None
) -> TrainResult:
    """Train to the first limit. `callback` is called after each episode, and `watch` several times a second."""
    agent = run.agent
    updater = run.agent.updater
    sampler = run.sampler
    feed = run.feed
    stopped = False
    next_watch = 0.0
    with run.clock.running():
        run.evaluate_if_due()  # after a resume
        while not (stopped or run.stop.signal_number or run.is_finished()):
            if feed and feed.has_more():  # recorded data, or a user's reader, in place of the next three stages
                ended = feed.advance()
            else:
                assert sampler
                # Act.
                action = agent.act(sampler.observation)

                # Step, while the updates that this step earns run beside the environment.
                updater.start(agent.updates_earned(coming_steps=len(action)), agent.steps)
                step = sampler.step(action)
                updater.join()

                # Store.
                ended = take_step(agent, sampler, step)

            # Update, if any are left that could not start before the step.
            updater.start(agent.updates_earned(), agent.steps)
            updater.join()

            # Report.
            run.report(ended)
            stopped = bool(callback and ended and run.call_back(callback, ended))
            if watch and (now := time.monotonic()) >= next_watch:
                next_watch = now + WATCH_EVERY_SECONDS
                watch(run.progress())

            # Evaluate, and save.
            run.evaluate_if_due()
            run.schedule_if_due()
            run.save_if_due()
        run.save()
    run.conclude()
    if watch:
        watch(run.progress())
    if run.stop.signal_number:
        raise Interrupted(run.stop.signal_number, run.folder)
    return run.result()
