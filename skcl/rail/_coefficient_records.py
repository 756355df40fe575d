"""A solver's coefficients, stored so that a few more rows leave most of what is stored as it is.

One more row changes every coefficient. But they are linear in Z, whose earlier rows stay, so

    coefficients = base + sum of z' D over the last few panels, the *tail*.

The base is the coefficients of the rows before the tail. A panel's *directions* D are as long as
the coefficients, but there is one for each of its rows and not one for each target.
"""

import hashlib
from functools import partial

from skcl._core import Record, Writer, to_numpy
from skcl._linalg import PrimalSolver, Solver
from skcl.rail._settings import Settings

# Panels at least halve along the tail, so its directions are at most a quarter of the base's size.
_TARGETS_PER_TAIL_ROW = 8
_MOST_ROWS_IN_A_PANEL = 255  # longer ones are no longer joined, and would pile up


def _first_of_tail(solver: Solver) -> int:
    """Return the index of the tail's first panel."""
    most_rows = min(solver.n_targets // _TARGETS_PER_TAIL_ROW, _MOST_ROWS_IN_A_PANEL)
    panels = solver.system.panels
    first = len(panels)
    while first > 0 and len(panels[first - 1]) <= most_rows:
        first -= 1
    return first


def _digests(solver: Solver, settings: Settings, record: Record) -> list[str]:
    """Return, at each index n, a hash of all that goes into the first n panels' coefficients."""
    shared = [record.get(name) for name in ("layer", "landmarks", "folded")]
    digest = hashlib.sha256(repr((settings.lasting(), shared)).encode())
    digests = [digest.hexdigest()]
    for panel, strip, z in zip(solver.system.panels, record["factor"], record["z"], strict=True):
        digest.update(repr((strip, z)).encode())
        if isinstance(solver, PrimalSolver):  # the dual's depend on its rows only through the strip
            digest.update(to_numpy(solver.x[panel.strip.span]).tobytes())
        digests.append(digest.hexdigest())
    return digests


def write_coefficients(solver: Solver, settings: Settings, record: Record, out: Writer) -> Record:
    """Return the entries for the coefficients. `record` has the rest of the solver."""
    n_panels = len(solver.system.panels)
    if out.compact:  # the panels are not stored, and a loaded model makes other ones
        return {"coefficients": out.array(solver.coefficients_up_to(n_panels))}
    first, digests = _first_of_tail(solver), _digests(solver, settings, record)
    base = out.derived(f"base {digests[first]}", partial(solver.coefficients_up_to, first))
    tail = [
        out.derived(f"directions {digests[index + 1]}", partial(solver.directions, index))
        for index in range(first, n_panels)
    ]
    return {"coefficients": base, "tail": tail} if tail else {"coefficients": base}
