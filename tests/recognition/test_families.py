"""The multiplicative kernel's SVM against LIBSVM, on a kernel that is written out from its formula."""

import numpy as np
import pytest
from sklearn.svm import SVC

from mklseg.metrics.poses import Poses
from mklseg.recognition.families.kernel import PoseKernel, TupleSvm

ANGLES = np.tile(np.arange(0.0, 360, 45), 3)
CLASSES = np.zeros(len(ANGLES), int)


def pose_kernel(width, classes=CLASSES):
    return PoseKernel.on_poses(Poses(("angle",), (360.0,)).embedded(ANGLES[:, None]), classes, width)


def k_pose(first, second, width):
    """A Gaussian of the chord between two angles, on a circle of eight steps."""
    chords = 8 / np.pi * np.sin(np.radians(first[:, None] - second) / 2)
    return np.exp(-(chords**2) / (2 * (0.75 * width) ** 2 + 1e-9))


@pytest.mark.parametrize("width", [0, 1, 2])
def test_each_member_scores_as_libsvm_does_on_tuples(width):
    rng = np.random.default_rng(0)
    turns = np.radians(ANGLES)
    positives = np.column_stack([np.cos(turns), np.sin(turns), np.ones(24)]) + rng.normal(0, 0.3, (24, 3))
    negatives = rng.normal(0, 0.7, (64, 3))
    negative_members = np.arange(64) % 8
    kernel = pose_kernel(width)
    svm = TupleSvm(positives, kernel, cost=3)
    svm.add_negatives(negatives, negative_members)

    member_angles = ANGLES[kernel.positives]
    windows = np.vstack([positives, negatives]) - positives.mean(0)
    angles = np.append(ANGLES, member_angles[negative_members])
    gram = (windows @ windows.T + 1) * k_pose(angles, angles, width)
    peer = SVC(C=3, kernel="precomputed", tol=1e-6).fit(gram, np.arange(88) < 24)
    new = rng.normal(0, 0.7, (20, 3))
    k_image = (new - positives.mean(0)) @ windows.T + 1
    for member, angle in enumerate(member_angles):
        expected = peer.decision_function(k_image * k_pose(np.array([angle]), angles, width))
        assert svm.scores(new)[:, member] == pytest.approx(expected, abs=0.06)


def test_independent_detectors_still_know_which_poses_are_alike():
    kernel = pose_kernel(0)
    angles = ANGLES[kernel.positives]
    assert kernel.nearness == pytest.approx(np.eye(8))
    assert kernel.likeness == pytest.approx(k_pose(angles, angles, 1), abs=1e-5)


def test_classes_share_nothing():
    classes = np.arange(len(ANGLES)) // 16
    kernel = pose_kernel(1, classes)
    between_positives = kernel.nearness[np.ix_(kernel.members, kernel.members)]
    assert len(kernel.nearness) == 16
    assert between_positives == pytest.approx(k_pose(ANGLES, ANGLES, 1) * (classes[:, None] == classes), abs=1e-5)
