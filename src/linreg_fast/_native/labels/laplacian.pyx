"""An approximate Cholesky factor, to precondition panels whose levels are badly linked.

Between the anchor and one other effect, the normal equations are a graph's Laplacian: levels are
nodes, and cells are edges. Eliminating a node joins all its neighbours to each other, which can
fill the whole matrix. Here each neighbour is joined to only a few others, drawn so that the result
is right on average (Gao, Kyng and Spielman, 2023). The factor then stays about as large as the
cells, however the levels are linked. It only steers the iteration, so it cannot spoil the answer.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport qsort

from linreg_fast._native.arrays cimport address
from linreg_fast._native.labels.schur cimport Schur

import numpy as np

# Edges drawn for each neighbour. More give a better factor, but a larger one. Once the edges have
# grown by this factor, one is drawn, and then the edges that are left no longer grow in number.
cdef int DRAWS = 3
cdef int64_t GROWTH = 2, FEW_EDGES = 1 << 15

# So few neighbours are always joined exactly, at the cost of a few more edges.
cdef int FEW_NEIGHBOURS = 4

# Neighbours handled between two chances to answer Ctrl-C.
cdef int64_t WORK_PER_POLL = 1 << 19


cdef struct edge:
    int32_t ends[2]
    int32_t next[2]  # in the list of each end; -1 after the last
    double weight


cdef struct neighbour:
    int32_t node
    double weight


cdef int by_weight(const void *first, const void *second) noexcept nogil:
    cdef const neighbour *a = <const neighbour *>first
    cdef const neighbour *b = <const neighbour *>second
    return a.node - b.node if a.weight == b.weight else -1 if a.weight < b.weight else 1


cdef object moved(old, Py_ssize_t n_bytes):
    """A larger array of bytes. NumPy asks for huge pages, which scattered reads need."""
    array = np.empty(n_bytes, np.uint8)
    array[: len(old)] = old
    return array


cdef class Graph:
    """The nodes that are not yet eliminated, with at most one edge between any two."""

    cdef edge *edges
    cdef int32_t *slots  # a hash table of edges, twice as large as their room
    cdef int64_t n_edges, room, most_edges, few_edges, work
    cdef int32_t[::1] head, degree  # the degree of an eliminated node is -1
    cdef double[::1] beyond
    cdef neighbour *star  # the neighbours of the node in hand
    cdef uint64_t state
    cdef object edge_bytes, slot_bytes, star_bytes

    def __init__(self, Py_ssize_t n_nodes, int64_t most_bytes):
        self.head, self.degree = np.full(n_nodes, -1, np.int32), np.zeros(n_nodes, np.int32)
        self.beyond = np.empty(n_nodes + 1)
        self.edge_bytes, self.star_bytes = (), moved((), (n_nodes + 1) * sizeof(neighbour))
        self.star = <neighbour *>address(self.star_bytes)
        self.most_edges = min(most_bytes // <int>(sizeof(edge) + sizeof(neighbour) + 8), 1 << 30)
        self.grow()

    cdef inline int32_t *slot(self, int32_t a, int32_t b) noexcept nogil:
        cdef uint64_t mask = 2 * self.room - 1
        cdef uint64_t at = ((<uint64_t>a << 32 | <uint64_t>b) * 0x9E3779B97F4A7C15ULL >> 32) & mask
        while self.slots[at] >= 0:
            if self.edges[self.slots[at]].ends[0] == a and self.edges[self.slots[at]].ends[1] == b:
                break
            at = (at + 1) & mask
        return &self.slots[at]

    cdef int grow(self) except -1 nogil:
        cdef int64_t k
        with gil:
            if self.room >= self.most_edges:
                raise MemoryError()
            self.room = max(2 * self.room, 1024)
            self.edge_bytes = moved(self.edge_bytes, self.room * sizeof(edge))
            self.slot_bytes = np.full(2 * self.room * sizeof(int32_t), 255, np.uint8)
            self.edges = <edge *>address(self.edge_bytes)
            self.slots = <int32_t *>address(self.slot_bytes)
        for k in range(self.n_edges):
            self.slot(self.edges[k].ends[0], self.edges[k].ends[1])[0] = <int32_t>k
        return 0

    cdef int link(self, int32_t one, int32_t other, double weight) except -1 nogil:
        cdef int32_t a = min(one, other), b = max(one, other)
        if self.n_edges == self.room:
            self.grow()
        cdef int32_t *found = self.slot(a, b)
        if found[0] >= 0:
            self.edges[found[0]].weight += weight
            return 0
        cdef edge *added = &self.edges[self.n_edges]
        added.ends[0], added.ends[1], added.weight = a, b, weight
        added.next[0], added.next[1] = self.head[a], self.head[b]
        found[0] = self.head[a] = self.head[b] = <int32_t>self.n_edges
        self.degree[a] += 1
        self.degree[b] += 1
        self.n_edges += 1
        return 0

    cdef int take_out(self, int32_t node) noexcept nogil:
        """Move the node's neighbours into ``star``, and give their number."""
        cdef int size = 0, side
        cdef int32_t k = self.head[node], other
        while k >= 0:
            side = self.edges[k].ends[1] == node
            other = self.edges[k].ends[1 - side]
            if self.degree[other] >= 0:
                self.star[size] = neighbour(other, self.edges[k].weight)
                self.degree[other] -= 1
                size += 1
            k = self.edges[k].next[side]
        self.degree[node] = -1
        return size

    cdef double uniform(self) noexcept nogil:
        """From a fixed sequence, so that the same input gives the same bits."""
        self.state = self.state * 6364136223846793005ULL + 1442695040888963407ULL
        return (self.state >> 11) * 2.0**-53

    cdef double join(self, int size) except -1 nogil:
        """Link the first ``size`` nodes of ``star`` among themselves, and give their weight."""
        cdef neighbour *star = self.star
        cdef double *beyond = &self.beyond[0]  # the weight of the neighbours from each one on
        cdef int draws = DRAWS if self.n_edges < self.few_edges else 1, i, j, k, low, high
        cdef double point, share
        self.sort(size)
        beyond[size] = 0
        for i in range(size - 1, -1, -1):
            beyond[i] = beyond[i + 1] + star[i].weight
        for i in range(size - 1):
            share = star[i].weight / beyond[0]
            if size - 1 - i <= draws or size <= FEW_NEIGHBOURS:
                for j in range(i + 1, size):
                    self.link(star[i].node, star[j].node, share * star[j].weight)
                continue
            point = self.uniform()
            for k in range(draws):
                low, high = i + 1, size - 1
                while low < high:
                    j = (low + high + 1) // 2
                    if beyond[j] > (k + point) / draws * beyond[i + 1]:
                        low = j
                    else:
                        high = j - 1
                self.link(star[i].node, star[low].node, share * beyond[i + 1] / draws)
        self.work += size + 1
        if self.work > WORK_PER_POLL:
            self.work = 0
            with gil:
                PyErr_CheckSignals()
        return beyond[0]

    cdef void sort(self, int size) noexcept nogil:
        """By rising weight. Most stars are small, and nearly sorted for their equal weights."""
        cdef int i, j
        cdef neighbour held
        if size > 32:
            qsort(self.star, size, sizeof(neighbour), by_weight)
            return
        for i in range(1, size):
            held, j = self.star[i], i
            while j and self.star[j - 1].weight > held.weight:
                self.star[j] = self.star[j - 1]
                j -= 1
            self.star[j] = held


cdef class LaplacianFactor:
    """The factor for the effect whose codes are column ``effect`` of the cells' other levels.

    Its levels are ``first:stop`` of those. Raises MemoryError beyond ``most_bytes``.
    """

    cdef Py_ssize_t first, n_nodes
    cdef int32_t[::1] order  # in which the nodes were eliminated
    cdef int64_t[::1] ends  # of each one's entries
    cdef double[::1] pivots  # the last node of each connected set has none
    cdef neighbour *entries
    cdef int64_t room
    cdef object entry_bytes

    def __init__(
        self, Schur schur not None, int effect, Py_ssize_t first, Py_ssize_t stop, most_bytes
    ):
        if not (0 <= effect < schur.c.n_others and 0 <= first < stop <= schur.c.n_levels):
            raise IndexError("no such effect")
        self.first, self.n_nodes = first, stop - first
        self.order, self.pivots = np.empty(self.n_nodes, np.int32), np.empty(self.n_nodes)
        self.ends, self.entry_bytes = np.zeros(self.n_nodes + 1, np.int64), ()
        cdef Graph graph = Graph(self.n_nodes, most_bytes)
        cdef int32_t[::1] place = np.full(self.n_nodes, -1, np.int32)
        # In the order of their labels, the nodes of a chain would all wait for their neighbour.
        cdef int32_t[::1] waiting = np.random.default_rng(0).permutation(self.n_nodes).astype("i4")
        with nogil:
            self.eliminate_anchor(graph, schur, effect, &place[0])
            # The anchor's levels drew one edge each: they are so many that their errors cancel.
            graph.few_edges = GROWTH * graph.n_edges + FEW_EDGES
            self.eliminate_rest(graph, &waiting[0])

    cdef int eliminate_anchor(
        self, Graph graph, Schur schur, int effect, int32_t *place
    ) except -1 nogil:
        cdef const int32_t *levels = <const int32_t *>schur.c.columns[effect].data
        cdef const double *weights = NULL
        if schur.c.weighted:
            weights = <const double *>schur.c.columns[schur.c.n_others].data
        cdef int64_t level, cell
        cdef int32_t node
        cdef int size, k
        for level in range(schur.c.n_anchor):
            size = 0
            for cell in range(schur.c.starts[level], schur.c.starts[level + 1]):
                node = levels[cell]
                if not 0 <= node < self.n_nodes:
                    with gil:
                        raise IndexError("the levels are not those of the effect")
                if place[node] < 0:
                    place[node], graph.star[size] = size, neighbour(node, 0)
                    size += 1
                graph.star[place[node]].weight += weights[cell] if weights else 1
            for k in range(size):
                place[graph.star[k].node] = -1
            graph.join(size)
        return 0

    cdef int eliminate_rest(self, Graph graph, int32_t *waiting) except -1 nogil:
        """Nodes with few neighbours go first, in sweeps with a rising limit."""
        cdef Py_ssize_t n_done = 0, n_waiting = self.n_nodes, n_left, i
        cdef int64_t limit = 2, start
        cdef int size, k
        while n_waiting:
            n_left = 0
            for i in range(n_waiting):
                if graph.degree[waiting[i]] > limit:
                    waiting[n_left] = waiting[i]
                    n_left += 1
                    continue
                size, start = graph.take_out(waiting[i]), self.ends[n_done]
                if start + size > self.room:
                    self.room = 2 * (start + size)
                    with gil:
                        self.entry_bytes = moved(self.entry_bytes, self.room * sizeof(neighbour))
                        self.entries = <neighbour *>address(self.entry_bytes)
                self.order[n_done], self.pivots[n_done] = waiting[i], graph.join(size)
                for k in range(size):
                    self.entries[start + k] = graph.star[k]
                    self.entries[start + k].weight /= self.pivots[n_done]
                n_done += 1
                self.ends[n_done] = start + size
            if 8 * n_left > 7 * n_waiting:
                limit += limit // 4 + 1
            n_waiting = n_left
        return 0

    def solve(self, double[:, ::1] values not None):
        """Replace this effect's rows of ``values`` by the approximate inverse times them."""
        if values.shape[0] < self.first + self.n_nodes:
            raise ValueError("the values do not match the levels")
        cdef Py_ssize_t pitch = values.shape[1], i, k, j
        cdef double *rows = &values[self.first, 0]
        cdef double *own
        cdef double *other
        cdef double share
        with nogil:
            for i in range(self.n_nodes):
                own = rows + self.order[i] * pitch
                for k in range(self.ends[i], self.ends[i + 1]):
                    other, share = rows + self.entries[k].node * pitch, self.entries[k].weight
                    for j in range(pitch):
                        other[j] += share * own[j]
            for i in range(self.n_nodes - 1, -1, -1):
                own = rows + self.order[i] * pitch
                for j in range(pitch):
                    own[j] = own[j] / self.pivots[i] if self.pivots[i] > 0 else 0
                for k in range(self.ends[i], self.ends[i + 1]):
                    other, share = rows + self.entries[k].node * pitch, self.entries[k].weight
                    for j in range(pitch):
                        own[j] += share * other[j]
