import numpy as np

from mklseg.features.networks.memo import maps_once, remembering


def test_a_pass_is_repeated_only_for_other_pixels_or_networks(noise):
    passes = []

    def compute():
        passes.append(1)
        return [np.ones(3)]

    with remembering():
        for network, seed in (("a", 0), ("a", 0), ("a", 0), ("b", 0), ("a", 1)):
            (found,) = maps_once(network, noise(8, 8, seed), compute)
            assert found.tolist() == [1, 1, 1]
            found *= 2  # callers may change what they get
    assert len(passes) == 3
    maps_once("a", noise(8, 8), compute)
    assert len(passes) == 4
