"""A short way to l1 MKL for one SVM with few support vectors, as each class of many has.

It takes whole Newton steps on the weights. After each, the SVM is improved only on the rows that are or nearly are
support vectors, and only the kernels that are or nearly are in use are read. Weights, rows and kernels usually settle
together in four or five steps. Nothing forces them to, so the result is checked on all, and may be given up.
"""

import numpy as np

from mklseg.learning.descent import Fit
from mklseg.learning.elimination import whitened
from mklseg.learning.iterates import Method
from mklseg.learning.stacks import mix_block, products
from mklseg.learning.svm.dual import Dual, improve, solution_of, solve
from mklseg.support.resources import empty

_STEPS = 12
_MOST_FREE = 1000  # variables in a Newton step
_NEARLY_USED = 0.8  # the share of the largest gain at which a kernel of weight 0 is still read
_SETTLED = 0.02  # a violation of the margin that no longer moves the weights
_SPARE = 0.2  # rows near the margin that join the support vectors, as a share of them
_GROWTH = 1.0  # the most violators that join them too, likewise
_FIRST_TOLERANCE = 0.5  # at even weights, the SVM only has to show the way
_SECOND_TOLERANCE = 0.03


class _State:
    """The `weights`, and the SVM's `beta`, which was last improved on these `rows`, where the mixed `kernel` is known.

    `products`, (kernels, all rows), holds β @ Kₘ for the `watched` kernels, and 0 for the others.
    """

    def __init__(self, dual: Dual, stack: np.ndarray, weights: np.ndarray, kernel: np.ndarray) -> None:
        first = solve(dual, kernel, _FIRST_TOLERANCE)
        self.dual = dual
        self.stack = stack
        self.weights = weights
        self.rows = np.arange(len(kernel))
        self.kernel = kernel
        self.beta = first.beta
        self.offset = float(first.offsets[0])
        self.watched = np.ones(len(stack), bool)
        self._measure(products(stack, self.beta[None])[:, 0])

    def _pulls(self) -> np.ndarray:
        """How far each row is inside the margin."""
        return (self.dual.targets - self.offset - self.fitted) * self.dual.targets

    def _measure(self, by_kernel: np.ndarray) -> None:
        self.products = by_kernel
        self.gains = by_kernel @ self.beta / 2
        self.fitted = self.weights @ by_kernel
        gain = float(self.weights @ self.gains)
        self.objective = float(self.dual.targets @ self.beta) - gain
        self.gap = max(float(self.gains.max()) - gain, 0) / max(self.objective, 1e-12)
        (self.support,) = self.beta.nonzero()
        pulls = self._pulls()
        pulls[self.support] = 0
        self.violation = float(pulls.max())
        self.violators = int(np.count_nonzero(pulls > 0))

    def watch_all(self) -> None:
        """Catch up with the kernels that were not read."""
        (others,) = (~self.watched).nonzero()
        self.watched[:] = True
        self._measure(self.products + products(self.stack, self.beta[None], others)[:, 0])

    def _hessian(self) -> np.ndarray | None:
        beta = self.beta[self.rows]
        _, lower, upper = self.dual.box.take(self.rows, 1)
        (free,) = ((beta > lower) & (beta < upper)).nonzero()
        if not 0 < len(free) <= _MOST_FREE:
            return None
        right = np.ones((len(self.stack) + 1, len(free)))
        right[:-1] = self.products.take(self.rows[free], 1)
        root = whitened(self.kernel, free, right)
        if root is None:
            return None
        inner = root @ root.T
        return inner[:-1, :-1] - inner[:-1, -1:] * (inner[-1, :-1] / inner[-1, -1])  # β keeps its sum

    def move_weights(self, narrow: bool) -> bool:
        """Go to the minimum of the quadratic model, which is itself a tiny dual. Say whether there was a model."""
        hessian = self._hessian()
        if hessian is None:
            return False
        box = np.array([self.gains, np.zeros(len(hessian)), self.watched])
        weights = self.weights.copy()
        falls = np.zeros(len(hessian))  # of the gains
        improve(hessian.astype(self.stack.dtype), box, weights, falls, 1e-3 * (self.gap + 1e-6) * self.objective)
        if narrow:
            expected = self.gains - falls
            self.watched &= (weights > 0) | (expected > _NEARLY_USED * (weights @ expected))
        self.weights = weights
        self.fitted = weights @ self.products
        return True

    def improve_machine(self, tolerance: float) -> None:
        """Solve the SVM at the present weights, on the support vectors and the rows that are likeliest to join them."""
        count = len(self.support)
        count += int(_SPARE * count + min(self.violators, _GROWTH * count)) + 10
        pulls = self._pulls()
        pulls[self.support] = np.inf
        self.rows = np.argpartition(pulls, -min(count, len(pulls)))[-count:]
        self.rows.sort()
        self.kernel = empty((len(self.rows), len(self.rows)), self.stack.dtype)
        mix_block(self.stack, self.weights, self.rows, self.kernel)
        beta = self.beta[self.rows]
        self.offset = improve(self.kernel, self.dual.box.take(self.rows, 1), beta, self.fitted[self.rows], tolerance)
        self.beta[self.rows] = beta
        self._measure(products(self.stack, self.beta[None], self.watched.nonzero()[0])[:, 0])


def learn_on_simplex(
    method: Method, dual: Dual, stack: np.ndarray, weights: np.ndarray, kernel: np.ndarray
) -> Fit | None:
    """The fit of a binary SVM on all rows, from `weights` and their mixed `kernel`; None if it does not settle."""
    state = _State(dual, stack, weights, kernel)
    history = [state.objective]
    for step in range(min(_STEPS, method.iterations)):
        unsettled = state.gap > method.gap or state.violation > _SETTLED
        if unsettled and not state.move_weights(narrow=step > 0):
            break
        state.improve_machine(method.tolerance if step else _SECOND_TOLERANCE)
        if np.isnan(state.offset):
            break
        history.append(state.objective)
        if not step or state.violation > method.tolerance or state.gap > method.gap:
            continue
        state.watch_all()
        if state.gap <= method.gap:
            solution = solution_of(dual, state.beta, state.fitted[None], np.array([state.offset]), converged=True)
            return Fit(state.weights, [solution], state.objective, state.gap, True, True, history)
    return None
