# Choose the quickest way to vote, from the costs of the instruction set in use.

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint8_t, uint16_t

from madcore._base.common cimport blocks_in
from madcore._loops.table cimport SLACK_SHIFT, TILE, Costs, Loops, Rounding
from madcore._voting.ballot cimport Ballot

cdef enum Method:
    BY_TALLIES, BY_PLANES, BY_SCATTERING

cdef enum:
    MAX_TALLY = 65535
    # Rounded weights are of no use if they leave this part of the whole vote in doubt.
    COARSEST = 16

cdef struct Plan:
    const Loops* loops
    Method method
    # Screening pays while at most this share of the rows lacks a majority; never if it is 0.
    double open_share
    Py_ssize_t count_bytes  # for each row
    int n_planes
    # A weight is rounded as `weight / heaviest * scale`.
    double heaviest, scale
    Rounding rounding


cdef inline uint8_t rounded(const Plan* plan, double weight) noexcept nogil:
    return <uint8_t>(weight / plan.heaviest * plan.scale + 0.5)


cdef inline bint round_weights(Ballot ballot, Plan* plan) noexcept nogil:
    """Make weights bytes with a 16-bit sum, and bound the error. False if it is too large.

    Two classes' tallies err by no more than all the weights together do. They also err by no more
    than a 256th of themselves, plus whatever each weight's error exceeds a 256th of it by.
    """
    cdef Py_ssize_t m, total = 0
    cdef double exact_total = 0, error, errors = 0, excess = 0
    cdef uint8_t whole
    if ballot.n_members > MAX_TALLY:
        return False
    plan.rounding = Rounding(<uint16_t>ballot.n_members, 0, 0)
    if not ballot.weights:
        return True
    for m in range(ballot.n_members):
        plan.heaviest = max(plan.heaviest, ballot.weights[m])
        exact_total += ballot.weights[m]
    if not 0 < exact_total < INFINITY:
        return False
    plan.scale = min(255, (MAX_TALLY - 1 - ballot.n_members / 2.0) / (exact_total / plan.heaviest))
    for m in range(ballot.n_members):
        whole = rounded(plan, ballot.weights[m])
        error = fabs(ballot.weights[m] / plan.heaviest * plan.scale - whole)
        total += whole
        errors += error
        excess += max(error - whole / <double>(2 << SLACK_SHIFT), 0)
    # A thousandth covers float64's own rounding. The shift drops a fraction, hence the 1.
    plan.rounding = Rounding(<uint16_t>total, <uint16_t>(errors + 1e-3), <uint16_t>(excess + 1.001))
    return COARSEST * plan.rounding.slack < total


cdef inline Plan plan_vote(const Loops* loops, Ballot ballot, double load_ns) noexcept nogil:
    """Costs are nanoseconds for a row. `load_ns` is that of getting one vote into a tile."""
    cdef Plan plan = Plan(
        loops=loops, method=BY_SCATTERING, open_share=0, count_bytes=2, n_planes=1, heaviest=0,
        scale=0, rounding=Rounding(0, 0, 0))
    cdef Costs costs = loops.costs
    cdef Py_ssize_t n = ballot.n_members, n_classes = ballot.n_classes
    cdef Py_ssize_t n_groups = blocks_in(n_classes, 8)
    cdef double class_ns = costs.weigh if ballot.weights else costs.compare
    cdef double best = 0.55 * (n + min(n_classes, 2 * n)), cost
    if n_classes > 256:
        return plan
    cdef bint has_tallies = round_weights(ballot, &plan)
    cost = (n_classes - 1) * (n * class_ns + 6 * costs.compare)
    if has_tallies and cost + n * load_ns < best:
        plan.method, plan.count_bytes, best = BY_TALLIES, 2 * n_classes, cost + n * load_ns
    while n >> plan.n_planes:
        plan.n_planes += 1
    # A group of 8 classes takes about as long as 3 look-ups; a smaller last one, less.
    cost = 3 * costs.look_up * (n + 3 * plan.n_planes) * (n_groups + n_classes / 8.0) / 2
    if not ballot.weights and cost + n * load_ns < best:
        plan.method, plan.count_bytes = BY_PLANES, max(2, n_groups * plan.n_planes)
        best = cost + n * load_ns
    # Nominate, tally the candidates, list the open rows, and copy them side by side.
    cost = 3 * min(n, TILE) * costs.compare + n * (class_ns + load_ns) + 0.6
    if plan.method != BY_SCATTERING:
        cost += n * (max(costs.look_up / 3, 0.015) + load_ns)
        best -= n * load_ns
    if has_tallies and cost < 0.6 * best:
        plan.open_share = 1 - cost / best
    return plan
