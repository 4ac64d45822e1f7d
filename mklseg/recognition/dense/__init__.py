"""The default detector: two stages of kernel ridge regression on maps that are computed once an image.

`sources` and `maps` turn an image into maps. `channels` pools any box's features from them. `proposals` scans
anchors for objects of any class, `refining` moves those boxes and scores them for every class, and `calibration`
turns the scores into probabilities. All classes share all but the last matrix product.
"""
