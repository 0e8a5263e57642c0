"""Belief propagation for LDPC codes: the flooding schedule, stopping at a codeword."""

import numpy as np

from ...shared.arrays import Array
from ...shared.compiled import compile_kernel

MAX_LLR = 20.0
ITERATIONS = 20
# φ(x) = -ln tanh(x/2) is looked up by the leading bits of x, which are evenly spaced in ln x.
_SHIFT = 16
_LOWEST, _HIGHEST = (int(np.float32(x).view(np.int32)) >> _SHIFT for x in (1e-7, MAX_LLR))
_ARGUMENTS = ((np.arange(_LOWEST, _HIGHEST + 1) << _SHIFT) + (1 << _SHIFT - 1)).astype(np.int32)
_PHI = (-np.log(np.tanh(_ARGUMENTS.view(np.float32).astype(float) / 2))).astype(np.float32)


@compile_kernel
def _apply_phi(values: Array) -> None:
    """Replace each of `values` by φ of its magnitude."""
    bits = values.view(np.int32)
    for i in range(len(values)):
        values[i] = _PHI[min(max((bits[i] & 0x7FFFFFFF) >> _SHIFT, _LOWEST), _HIGHEST) - _LOWEST]


@compile_kernel
def propagate_beliefs(first_edge: Array, variable: Array, channel: Array, iterations: int) -> Array:
    """Return posterior LLRs from the `channel`'s [batch, variables], each positive for a 0.

    The parity checks are the rows of a sparse matrix, given by `first_edge` and `variable`.
    """
    beliefs = channel.copy()
    messages, inward, terms = np.empty((3, len(variable)), np.float32)
    for row in range(len(channel)):
        belief = beliefs[row]
        messages[:] = 0
        for _ in range(iterations):
            for edge in range(len(variable)):
                inward[edge] = terms[edge] = belief[variable[edge]] - messages[edge]
            _apply_phi(terms)
            for check in range(len(first_edge) - 1):
                total = np.float32(0)
                odd = False
                for edge in range(first_edge[check], first_edge[check + 1]):
                    total = total + terms[edge]
                    odd = odd ^ (inward[edge] < 0)
                for edge in range(first_edge[check], first_edge[check + 1]):
                    terms[edge] = total - terms[edge]
                    inward[edge] = 1 - 2 * (odd ^ (inward[edge] < 0))
            _apply_phi(terms)
            for node in range(len(belief)):
                belief[node] = channel[row, node]
            for edge in range(len(variable)):
                messages[edge] = inward[edge] * terms[edge]
                belief[variable[edge]] += messages[edge]
            if _is_codeword(first_edge, variable, belief):
                break
    return beliefs


@compile_kernel
def _is_codeword(first_edge: Array, variable: Array, belief: Array) -> bool:
    for check in range(len(first_edge) - 1):
        odd = False
        for edge in range(first_edge[check], first_edge[check + 1]):
            odd ^= belief[variable[edge]] < 0
        if odd:
            return False
    return True
