"""Random shifts of sampled images, which keep the encoder from learning them by heart."""

import numpy as np

from ddpg.team import Team

_SIDE_PER_PIXEL_OF_SHIFT = 21  # 4 pixels at 84, as in DrQ


def shift_images(observation: np.ndarray, team: Team, generator: np.random.Generator) -> None:
    """Shift each sample of (..., sample, joint observation) in place, repeating the edge. Its frames move alike."""
    samples = observation.shape[-2]
    frames = observation.reshape(-1, samples, team.frames, observation.shape[-1] // team.frames)
    for image in team.images:
        pixels = frames[..., image.start : image.stop].reshape(*frames.shape[:-1], *image.shape)
        pixels = np.moveaxis(pixels, 3, 5) if image.channels_first else pixels
        height, width = pixels.shape[3:5]
        most = max(1, round(min(height, width) / _SIDE_PER_PIXEL_OF_SHIFT))
        for sample, (down, right) in enumerate(generator.integers(-most, most + 1, (samples, 2))):
            ys, xs = (np.arange(height) + down).clip(0, height - 1), (np.arange(width) + right).clip(0, width - 1)
            pixels[:, sample] = pixels[:, sample].take(ys, axis=2).take(xs, axis=3)
