"""A plant's own step, against the one that the settings state."""

import math

from ddpg.config.schema import ControlConfig


def step_mismatch(control: ControlConfig, own_seconds: float | None, kind: str, way_out: str) -> str | None:
    """What is wrong if both are known and differ. The `way_out` changes the step of this `kind` of plant."""
    stated = control.step_seconds
    if not (stated and own_seconds) or math.isclose(stated, own_seconds):
        return None
    return f"control.step_seconds is {stated:g}, but the {kind}'s step is {own_seconds:g} s; to change that, {way_out}"
