"""The rotation that lets a transformer run in eight bits (after QuaRot; Ashkboos et al. 2024).

A few of a transformer's channels are far larger than the rest, and would take most of the 256 levels. A rotation
spreads them over all channels. It is folded into the weights, so it needs no time and no calibration images.
"""

from functools import cache

import numpy as np


@cache
def rotation(width: int) -> np.ndarray:
    """An orthogonal (width, width) matrix of small entries that keeps a row's mean, so layer norms commute with it.

    It is the circulant matrix of a chirp: every frequency has gain 1, and frequency 0 is unchanged.
    """
    frequencies = np.arange(width // 2 + 1)
    spectrum = np.exp(2j * np.pi * frequencies**2 / width)
    if width % 2 == 0:
        spectrum[-1] = 1  # the highest frequency has no phase
    chirp = np.fft.irfft(spectrum, width)
    places = np.arange(width)
    return chirp[places[:, None] - places]
