"""How likely a sample is to show few failures by luck, when its parts come in clips.

A part fails if its clip's level plus its own normal noise passes a limit. The levels are taken to
be exponential, which is the unfavourable shape: most clips are a little better than the mean and a
few are far worse, so a sample of a few clips usually looks better than the line is.
"""

import numpy as np

from boxwright.arrays import Array

# Clip levels in standard deviations from the mean, and how often each occurs.
_LEVELS = np.arange(0.05, 14, 0.1) - 1
_WEIGHTS = np.exp(-_LEVELS) / np.exp(-_LEVELS).sum()
# Leaves the parts enough noise for those steps to be fine ones.
_MOST_LIKENESS = 0.99
# With more different sizes of clip than this, they are rounded down, which errs on the safe side.
_MOST_SIZES = 30
_SIZE_STEP = 1.05


def chance_of_at_most(failures: int, sizes: Array, likeness: float, rate: float) -> Array:
    """The chance of at most 0, 1, ... `failures` in clips of these sizes, if `rate` truly fail."""
    from scipy.special import gammaln, xlog1py, xlogy

    if rate <= 0:
        return np.ones(failures + 1)
    rates = _clip_rates(likeness, rate)[:, None]
    if len(np.unique(sizes)) > _MOST_SIZES:
        steps = np.floor(np.log(sizes) / np.log(_SIZE_STEP))
        sizes = np.minimum(np.ceil(_SIZE_STEP**steps).astype(int), sizes)
    total = np.zeros(failures + 1)
    total[0] = 1
    for size, clips in zip(*np.unique(sizes, return_counts=True), strict=True):
        counts = np.arange(min(size, failures) + 1)
        ways = gammaln(size + 1) - gammaln(counts + 1) - gammaln(size - counts + 1)
        binomial = np.exp(ways + xlogy(counts, rates) + xlog1py(size - counts, -rates))
        total = _with_clips(total, _WEIGHTS @ binomial, int(clips))
    return np.cumsum(total)


def _clip_rates(likeness: float, rate: float) -> Array:
    """The failure rate at each clip level, such that their mean is `rate`."""
    from scipy.optimize import brentq
    from scipy.special import ndtr

    likeness = min(likeness, _MOST_LIKENESS)
    levels = _LEVELS * np.sqrt(likeness / (1 - likeness))
    limit = brentq(lambda limit: _WEIGHTS @ ndtr(levels - limit) - rate, -30, levels[-1] + 40)
    rates: Array = ndtr(levels - limit)
    return rates


def _with_clips(total: Array, one_clip: Array, clips: int) -> Array:
    """The distribution of the failures after adding this many clips, by repeated doubling."""
    while clips:
        if clips % 2:
            total = _convolved(total, one_clip)[: len(total)]
        one_clip = _convolved(one_clip, one_clip)[: len(total)]
        clips //= 2
    return total


def _convolved(first: Array, second: Array) -> Array:
    length = len(first) + len(second) - 1
    padded = 1 << length.bit_length()
    product = np.fft.rfft(first, padded) * np.fft.rfft(second, padded)
    sums: Array = np.maximum(np.fft.irfft(product, padded)[:length], 0)
    return sums
