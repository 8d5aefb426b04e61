/* A fit for the window that ends at each row.
 *
 * A sliding window is a queue made of two stacks. Its older rows, the front, have a record for
 * each suffix; its newer rows, the back, have one running record. The window's record is one
 * suffix merged with the back. When the front runs out, the window's rows become the new front.
 * So each row is added twice, whatever the window's length, and none is ever subtracted. Both
 * parts are shifted by the front's last row, which stays in the window as long as they are in
 * use.
 *
 * A row is forecast from the last window that ends at an earlier time. That is the previous
 * row's window, unless the two rows have the same time (are tied). For tied rows a copy of the
 * earlier window is held, and solved again. */

/* A total weight that has decayed under this is reset to 0, before the sums lose their digits. */
#define SMALLEST_FADED_WEIGHT 1e-200

/* The rows of a wide table lie too far apart for the CPU to fetch them by itself. */
#define ROWS_AHEAD 24

typedef struct {
    solver solver;
    steady steady;
    const lf_series *series;
    const lf_estimates *out;
    int64_t base;    /* the position of the first of `rows` */
    double *rows;    /* as records.h takes them */
    double *weights; /* 0 for a row that does not count */
    int64_t *usable; /* the positions of those that do */
    int64_t stop;
    double *front, *scratch;
    double *back, *held; /* side by side; if weights fade, a second record lies between them */
    int queued_size;     /* of `back` and its second record */
    /* `n_ready` rows, from position `ready_at` forwards or backwards, that are already shifted
     * for the record being added to. */
    double *slots;
    int64_t ready_at;
    int n_ready;
    /* Windows wait until there is one for each lane. */
    double *queue, *next_rows;
    int64_t row[LANES], next_row[LANES];
    int n_queued;
} roller;

INLINE size_t roller_carve(roller *w, uintptr_t work, const lf_small_fit *fit, int64_t n_rows,
                           int64_t longest)
{
    arena memory = {work};
    solver_carve(&w->solver, fit, &memory);
    steady_carve(&w->steady, fit, longest, &memory);
    const lf_record *r = &w->solver.layout;
    size_t size = (size_t)r->minimum, row_size = 2 * (size_t)r->pitch;
    w->queued_size = (1 + fit->fading) * r->minimum;
    w->back = take_doubles(&memory, (size_t)w->queued_size);
    w->held = take_doubles(&memory, size);
    w->scratch = take_doubles(&memory, lf_record_scratch(r));
    w->slots = take_doubles(&memory, SLOTS * (size_t)slot_size(r));
    w->queue = take_doubles(&memory, (size_t)w->queued_size * LANES);
    w->next_rows = take_doubles(&memory, row_size * LANES);
    w->rows = take_doubles(&memory, row_size * (size_t)n_rows);
    w->weights = take_doubles(&memory, (size_t)n_rows);
    w->usable = take(&memory, (size_t)n_rows, sizeof(int64_t));
    w->front = take_doubles(&memory, size * (size_t)longest);
    return memory.next - work;
}

FUNCTION size_t roll_bytes(const lf_small_fit *fit, int64_t n_rows, int64_t longest)
{
    roller w;
    return roller_carve(&w, 0, fit, n_rows, longest) + LINE_BYTES;
}

INLINE double *row_at(const roller *w, int64_t position)
{
    return w->rows + (position - w->base) * 2 * w->solver.layout.pitch;
}

/* Set up a carved roller for the positions [first, stop) of the bundle that starts at `target`. */
INLINE void roller_open(roller *w, const lf_series *s, int target, int64_t first, int64_t stop)
{
    memset(w->back, 0, (size_t)((char *)w->rows - (char *)w->back));
    w->series = s;
    w->base = first;
    w->stop = stop;
    w->n_queued = 0;
    const int p = w->solver.fit->n_features, n = p + w->solver.fit->n_targets;
    const int pitch = w->solver.layout.pitch;
    for (int64_t position = first; position < stop; position++) {
        ptrdiff_t at = input_row_of(s, position) * s->n_columns;
        double *row = row_at(w, position), check = 0;
        for (int k = 0; k < 2 * pitch; k += LANES)
            v_store(row + k, v_set(0));
        row[0] = 1;
        for (int j = 0; j < n; j++)
            check += row[j + 1] = s->hi[at + j + (j >= p) * target];
        for (int j = 0; s->lo && j < n; j++)
            row[pitch + j + 1] = s->lo[at + j + (j >= p) * target];
        if (position + ROWS_AHEAD < stop)
            fetch_row(w->solver.fit, s, target, position + ROWS_AHEAD);
        double weight = s->weighted ? s->hi[at + s->n_columns - 1] : 1;
        w->weights[position - first] = isnan(check + weight) ? 0 : weight;
    }
}

/* to = from + the row at `position`. Up to `most` rows in the direction `step` may follow it. */
INLINE void add_position(roller *w, const lf_record *r, double *to, const double *from,
                         int64_t position, int step, int64_t most)
{
    const double *weights = w->weights + (position - w->base);
    if (outweighs_shift(*weights, from)) {
        copy_doubles(to, from, r->minimum);
        for (int at = 0; at < w->queued_size; at += r->minimum)
            move_shift(r, to + at, row_at(w, position), *weights, w->scratch);
        from = to;
        w->n_ready = 0;
    }
    int64_t slot = (position - w->ready_at) * step;
    if (slot < 0 || slot >= w->n_ready) {
        slot = 0;
        w->ready_at = position;
        int64_t left = step > 0 ? w->stop - position : position - w->base + 1;
        w->n_ready = (int)MIN(MIN(most, SLOTS), left);
        for (int k = 0; k < w->n_ready; k++)
            shift_row(r, from, row_at(w, position + k * step), weights[k * step],
                      w->slots + k * slot_size(r));
    }
    double count = w->series->frequency ? *weights : 1;
    for (int at = 0; at < w->queued_size; at += r->minimum)
        add_slot(r, to + at, from + at, w->slots + slot * slot_size(r), count);
}

FUNCTION void solve_queue(roller *w)
{
    for (int lane = w->n_queued; lane < LANES; lane++)
        w->row[lane] = w->next_row[lane] = -1;
    solver *s = &w->solver;
    const vec enough = solve_lanes(s, w->queue, w->queued_size, w->row, w->out);
    const vec weight = lanes_product(s, s->entries, 0, 0).hi;
    transpose(w->next_rows, 2 * s->layout.pitch, 2 * s->layout.pitch, s->entries);
    forecast_entries(s, weight, enough, w->next_row, w->out);
    w->n_queued = 0;
}

INLINE double *queue_slot(roller *w) { return w->queue + w->n_queued * w->queued_size; }

/* Take the record in queue_slot() as the window of output `row`, and forecast the row at
 * position `next` from it. Either may be negative, for none. */
INLINE void submit(roller *w, int64_t row, int64_t next)
{
    int row_size = 2 * w->solver.layout.pitch;
    w->row[w->n_queued] = row;
    w->next_row[w->n_queued] = next >= 0 ? output_row_of(w->series, next) : -1;
    if (next >= 0)
        copy_doubles(w->next_rows + w->n_queued * row_size, row_at(w, next), row_size);
    if (++w->n_queued == LANES)
        solve_queue(w);
}

INLINE void forecast_from(roller *w, const double *record, int64_t position)
{
    copy_doubles(queue_slot(w), record, w->solver.layout.minimum);
    submit(w, -1, position);
}

/* The next position, if the window of this one forecasts it; else -1. */
INLINE int64_t forecast_of(const lf_series *s, int64_t position, int64_t stop)
{
    int64_t next = position + 1;
    int follows = next < stop && !(s->flags[next] & (LF_NEW_GROUP | LF_TIED));
    return follows && output_row_of(s, next) >= 0 ? next : -1;
}

INLINE int should_stop(lf_poll poll, int64_t *countdown, int64_t period)
{
    if (--*countdown > 0)
        return 0;
    *countdown = period;
    return poll.should_stop(poll.context);
}

/* Sliding windows for the positions [start, stop), none with more than `longest` rows.
 * The window of position `lead` forecasts `start`, and the workspace must hold its rows too. */
FUNCTION void slide(void *work, const lf_small_fit *fit, const lf_series *s, int target,
                    int64_t lead, int64_t start, int64_t stop, int64_t longest,
                    const lf_estimates *out, lf_poll poll)
{
    roller w = {.out = out};
    int64_t first = s->first[lead];
    roller_carve(&w, (uintptr_t)work, fit, stop - first, longest);
    const int64_t length = steady_length(&w.steady, s, target, start, stop);
    if (length) {
        slide_steadily(&w.solver, &w.steady, s, target, start, stop, length, out);
        return;
    }
    roller_open(&w, s, target, first, stop);
    const lf_record layout = w.solver.layout;
    const int size = layout.minimum;
    /* The window is usable[oldest, end), and its front ends at `split`. */
    int64_t oldest = 0, split = 0, end = 0;
    /* A long window makes one long call, which must be able to stop for Ctrl-C. */
    const int64_t between_polls = MAX(LF_PRODUCTS_PER_POLL / size / layout.n_columns, 1);
    int64_t until_poll = between_polls;
    for (int64_t position = first; position < stop; position++) {
        if (should_stop(poll, &until_poll, between_polls))
            return;
        int counts = w.weights[position - first] > 0;
        if (counts)
            w.usable[end++] = position;
        int64_t row = position >= start ? output_row_of(s, position) : -1;
        int64_t next = position + 1 >= start ? forecast_of(s, position, stop) : -1;
        const int flags = s->flags[position], hold = position >= lead && flags & LF_HELD;
        if (flags & LF_NEW_GROUP)
            w.held[LF_N_OBS] = 0;
        if (row >= 0 && flags & (LF_NEW_GROUP | LF_TIED))
            forecast_from(&w, w.held, position);
        if (row < 0 && next < 0 && !hold) {
            split = 0;
            continue;
        }
        while (oldest < end && w.usable[oldest] < s->first[position])
            oldest++;
        if (oldest >= split) {
            split = end;
            memset(w.back, 0, (size_t)size * sizeof(double));
            for (int64_t k = 0; k < end - oldest; k++) {
                add_position(&w, &layout, w.front + k * size, k ? w.front + (k - 1) * size : w.back,
                             w.usable[end - 1 - k], -1, end - oldest - k);
                if (should_stop(poll, &until_poll, between_polls))
                    return;
            }
            w.n_ready = 0;
            if (end > oldest) {
                copy_doubles(w.back, w.front, layout.hi);
                w.back[LF_N_OBS] = 0;
            }
        } else if (counts) {
            add_position(&w, &layout, w.back, w.back, position, 1, split - oldest);
        }
        const double *front = oldest < split ? w.front + (split - 1 - oldest) * size : w.back;
        /* A shift moves only to a heavier row, so equal weights mean that neither has moved. */
        double shared = w.front[LF_SHIFT_WEIGHT];
        double *window = queue_slot(&w);
        if (oldest == split ||
            (front[LF_SHIFT_WEIGHT] == shared && w.back[LF_SHIFT_WEIGHT] == shared))
            merge_same_shift(&layout, window, front, w.back);
        else
            merge_records(&layout, window, front, w.back, w.scratch);
        if (flags & LF_WARMING)
            window[LF_N_OBS] *= -1;
        if (hold)
            copy_doubles(w.held, window, size);
        submit(&w, row, next);
    }
    solve_queue(&w);
}

INLINE void decay_record(const lf_record *r, double *record, double factor)
{
    record[LF_SHIFT_WEIGHT] *= factor;
    record[LF_DISCOUNTED] *= factor;
    for (int k = 0; k < r->lo - r->hi; k += LANES)
        vdd_store(record + r->hi + k, record + r->lo + k,
                  vdd_mul(vdd_of(v_set(factor)), vdd_load(record + r->hi + k, record + r->lo + k)));
}

/* Shrink the weights in a record, and their squares in the second one that follows it. */
INLINE void fade(const lf_record *r, double *records, double factor)
{
    if (records[r->hi] * factor < SMALLEST_FADED_WEIGHT) {
        memset(records, 0, 2 * (size_t)r->minimum * sizeof(double));
        return;
    }
    decay_record(r, records, factor);
    decay_record(r, records + r->minimum, factor);
    decay_record(r, records + r->minimum, factor); /* twice, since factor^2 would be rounded */
}

/* Expanding windows, perhaps with decay, for the positions [start, stop).
 *
 * A group's state is its record; a second one if weights fade; and the held one if rows have
 * times. `running` has the state before `start`, and a new group takes over its own from
 * `carried`. If `carries`, both are brought up to date. Without `out`, nothing is solved. */
FUNCTION void expand(void *work, const lf_small_fit *fit, const lf_series *s, int target,
                     int64_t start, int64_t stop, double *running, double *carried, int carries,
                     const lf_estimates *out)
{
    roller w = {.out = out};
    roller_carve(&w, (uintptr_t)work, fit, stop - start, 0);
    roller_open(&w, s, target, start, stop);
    const lf_record layout = w.solver.layout;
    const int state_size = w.queued_size + s->timed * layout.minimum;
    copy_doubles(w.back, running, state_size);
    for (int64_t position = start; position < stop; position++) {
        double *saved = carried + (ptrdiff_t)s->codes[position] * state_size;
        const int fresh = s->flags[position] & LF_NEW_GROUP, tied = s->flags[position] & LF_TIED;
        if (fresh) {
            copy_doubles(w.back, saved, state_size);
            w.n_ready = 0;
        }
        if (s->timed && !tied)
            copy_doubles(w.held, w.back, layout.minimum);
        if (out && (tied || fresh || position == start))
            forecast_from(&w, tied ? w.held : w.back, position);
        if (fit->fading)
            fade(&layout, w.back, s->decay[position]);
        double weight = w.weights[position - start];
        if (weight > 0) {
            add_position(&w, &layout, w.back, w.back, position, 1, SLOTS);
            for (int at = 0; at < w.queued_size; at += layout.minimum)
                w.back[at + LF_DISCOUNTED] += s->frequency ? weight : 1;
        }
        if (out) {
            copy_doubles(queue_slot(&w), w.back, w.queued_size);
            submit(&w, output_row_of(s, position), forecast_of(s, position, stop));
        }
        if (carries && (position + 1 == s->n_positions || s->flags[position + 1] & LF_NEW_GROUP))
            copy_doubles(saved, w.back, state_size);
    }
    if (out)
        solve_queue(&w);
    if (carries)
        copy_doubles(running, w.back, state_size);
}
