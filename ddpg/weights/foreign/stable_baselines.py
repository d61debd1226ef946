"""Stable-Baselines3's zips, and the VecNormalize files beside them that hold their observation statistics."""

import base64
import logging
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ddpg.common import limits
from ddpg.common.files import read_bytes, require_size
from ddpg.common.pickles import inert_loads
from ddpg.errors import InputError, summarize
from ddpg.networks.encoder import OBSERVATION_CLIP, VARIANCE_EPSILON

log = logging.getLogger("ddpg")

_PLAIN_EXTRACTORS = ("FlattenExtractor", "CombinedExtractor")
_CLOSE = 0.02  # deviations; the statistics may have been saved a few steps later
_MOST_NEIGHBOURS = 2000


class _Moments(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray  # with its epsilon
    clip: float


def plain_tensors(path: Path, tensors: dict[str, Tensor], settings: dict[str, Any]) -> dict[str, Tensor]:
    """A DDPG, TD3, SAC or TQC zip's tensors as plain MLPs for the mean action and values, with its statistics."""
    if any(key.startswith(("action_net.", "q_net.", "quantile_net.")) for key in tensors):
        kind = "PPO, A2C or TRPO" if "value_net.weight" in tensors else "ARS" if "n_delta" in settings else "DQN"
        raise InputError(
            f"{path}: is a Stable-Baselines3 zip of {kind}; only those of DDPG, TD3, SAC and TQC are read. To compare "
            "with it, call its predict in a function for --against, or learn from that function with training.teacher"
        )
    extractor = re.findall(r"\w+", str(_keywords(settings).get("features_extractor_class", _PLAIN_EXTRACTORS[0])))[-1]
    if extractor not in _PLAIN_EXTRACTORS or any("features_extractor" in key for key in tensors):
        named = "" if extractor in _PLAIN_EXTRACTORS else f", {extractor},"
        raise InputError(f"{path}: has a feature extractor of its own{named} whose code a zip does not hold")
    plain = {key: value for key, value in tensors.items() if "log_std" not in key}
    lasts = {
        key.rsplit(".", 2)[0]: key.removesuffix("weight")
        for key in plain
        if re.fullmatch(r"critic\.qf\d+\.\d+\.weight", key)
    }
    for key in (last + part for last in lasts.values() for part in ("weight", "bias")):
        plain[key] = plain[key].mean(dim=0, keepdim=True)  # of TQC's quantiles
    return plain | _statistics_for(path, settings)


def output_clip(tensors: dict[str, Tensor], settings: dict[str, Any]) -> float | None:
    """The bound at which SAC with state-dependent noise clips its mean before tanh; None for other actors."""
    is_clipped = "actor.log_std" in tensors and "actor.mu.0.weight" in tensors
    return float(_keywords(settings).get("clip_mean", 2.0)) if is_clipped else None


def _keywords(settings: dict[str, Any]) -> dict[str, Any]:
    return settings.get("policy_kwargs") or {}


def _statistics_for(path: Path, settings: dict[str, Any]) -> dict[str, Tensor]:
    """A zip's observation statistics, from a file beside it or in the folder where RL Zoo keeps them."""
    files = _files_in(path.parent, path.with_suffix(""), path.parent / path.parent.name.rpartition("_")[0])
    if not files:
        for file in _files_in(path.absolute().parent.parent)[:1]:
            log.warning("%s: if it was trained with the statistics in %s, copy that file beside it.", path, file)
        log.info("%s: has no VecNormalize file beside it, so it gets observations as they are.", path)
        return {}
    if len(files) > 1:
        steps = re.findall(r"\d+_steps", path.name)
        files = [file for file in files if re.findall(r"\d+_steps", file.name) == steps] or files
    if len(files) > 1:
        files = [file for file in files if _fits(_moments(file), settings)]
    if len(files) != 1:
        raise InputError(f"{path}: has several VecNormalize files beside it; move it to a folder with just its own")
    file = files[0]
    moments = _moments(file)
    if not moments:
        return {}
    if moments.clip != OBSERVATION_CLIP:
        raise InputError(f"{file}: clips observations at {moments.clip:g}, but only {OBSERVATION_CLIP:g} can be played")
    log.info("Taking the observation statistics in %s.", file)
    if _fits(moments, settings) is False:
        log.warning(
            "%s: does not give the last observation that %s saw, so it is from another step or another run. "
            "If it is another run's, move it away.",
            file,
            path.name,
        )
    return {
        "obs_mean": torch.from_numpy(moments.mean),
        "obs_var": torch.from_numpy(moments.variance - VARIANCE_EPSILON),
    }


def _files_in(*folders: Path) -> list[Path]:
    """The VecNormalize files in these folders, known by their name or by the class that they begin with."""
    files = {file for folder in folders for pattern in ("*.pkl", "*.pickle", "*.p") for file in folder.glob(pattern)}
    return [
        file
        for file in sorted(filter(Path.is_file, files))[:_MOST_NEIGHBOURS]
        if re.search(r"vec.?norm", file.name, re.IGNORECASE) or b"VecNormalize" in read_bytes(file, 200)
    ]


def _moments(file: Path) -> _Moments | None:
    """The statistics in a VecNormalize file, or None if it normalises only rewards."""
    require_size(file, limits.FILE_BYTES)
    try:
        state = inert_loads(file.read_bytes()).state
        if not state["norm_obs"]:
            return None
        if not isinstance(state["obs_rms"], dict):
            mean, variance = (np.ravel(state["obs_rms"].state[name]).astype(float) for name in ("mean", "var"))
            return _Moments(mean, variance + float(state["epsilon"]), float(state["clip_obs"]))
    except Exception as error:
        raise InputError(f"{file}: its statistics cannot be read: {summarize(error):.200}") from None
    raise InputError(f"{file}: has statistics for a Dict of observations, and only those for a Box are read")


def _fits(moments: _Moments | None, settings: dict[str, Any]) -> bool | None:
    """Whether these moments turn the zip's last raw observation into its normalised one; None if unknown."""
    try:
        raw, seen = (
            np.ravel(inert_loads(base64.b64decode(settings[name][":serialized:"]))[0]).astype(float)
            for name in ("_last_original_obs", "_last_obs")
        )
    except Exception:
        return None
    if moments is None or not raw.shape == seen.shape == moments.mean.shape:
        return None
    expected = ((raw - moments.mean) / np.sqrt(moments.variance)).clip(-moments.clip, moments.clip)
    return bool(np.allclose(expected, seen, rtol=_CLOSE, atol=_CLOSE))
