/* Sliding windows over a steady stretch: one whose windows all have the same number of rows, with
 * no weights, ties, missing values or change of group.
 *
 * The stretch is cut into one part for each lane, and all parts take the two stacks of windows.h in
 * step. So the sums are vectors across the parts from the start, as the solver wants them: no lane
 * is idle however few the features, and nothing is transposed. */

/* The stack of suffixes must stay in the second-level cache. It takes LANES times the memory. */
#define MAX_STEADY_BYTES (1 << 20)

typedef struct {
    int n_features;
    int n_values;   /* in a row: x and y */
    int n_sums;     /* of the values, and of the products that are needed */
    int64_t length; /* the most rows that a window may have; 0 if they would not fit */
    vec *rows;      /* those of the back, which will be the next front */
    vec *shift;
    vdd *shifted, *back, *front;
} steady;

INLINE void steady_carve(steady *t, const lf_small_fit *fit, int64_t longest, arena *memory)
{
    const int p = t->n_features = fit->n_features;
    const size_t n = (size_t)(t->n_values = p + fit->n_targets);
    const size_t n_sums = (size_t)(t->n_sums = p * (p + 3) / 2 + fit->n_targets * (p + 2));
    t->length = (size_t)longest <= MAX_STEADY_BYTES / sizeof(vdd) / n_sums ? longest : 0;
    t->rows = take(memory, (size_t)t->length * n, sizeof(vec));
    t->shift = take(memory, n, sizeof(vec));
    t->shifted = take(memory, n, sizeof(vdd));
    t->back = take(memory, t->length ? n_sums : 0, sizeof(vdd));
    t->front = take(memory, (size_t)(t->length + 1) * (t->length ? n_sums : 0), sizeof(vdd));
}

INLINE int64_t input_row_of(const lf_series *s, int64_t position)
{
    return s->order ? s->order[position] : position;
}

/* Negative for a row that is only there to fill the windows of later ones. */
INLINE int64_t output_row_of(const lf_series *s, int64_t position)
{
    return input_row_of(s, position) - s->n_history;
}

/* The length of the windows of [start - 1, stop), if that stretch is steady and has room for one of
 * them in each lane; else 0. */
FUNCTION int64_t steady_length(const steady *t, const lf_series *s, int target, int64_t start,
                               int64_t stop)
{
    const int64_t length = start ? start - s->first[start - 1] : 0;
    if (!length || s->weighted || s->lo || length > t->length || LANES * length > stop - start)
        return 0;
    int64_t uneven = 0;
    for (int64_t position = start - 1; position < stop; position++)
        uneven |= s->flags[position] | (position + 1 - length - s->first[position]);
    for (int64_t position = start - length; !uneven && position < stop; position++) {
        const double *row = s->hi + input_row_of(s, position) * s->n_columns;
        uneven |= isnan(row[t->n_features + target]);
        for (int j = 0; j < t->n_features; j++)
            uneven |= isnan(row[j]);
    }
    return uneven ? 0 : length;
}

/* Read the row at each lane's position. */
INLINE void gather_row(const steady *t, const lf_series *s, int target, const int64_t first[LANES],
                       int64_t step, vec *row)
{
    const double *at[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++)
        at[lane] =
            s->hi + input_row_of(s, MIN(first[lane] + step, s->n_positions - 1)) * s->n_columns;
    for (int j = 0; j < t->n_values; j++) {
        vec values = v_set(0);
        UNROLL for (int lane = 0; lane < LANES; lane++)
            values[lane] = at[lane][j < t->n_features ? j : j + target];
        row[j] = values;
    }
}

INLINE void fetch_row(const lf_small_fit *fit, const lf_series *s, int target, int64_t position)
{
    const double *row = s->hi + input_row_of(s, position) * s->n_columns;
    __builtin_prefetch(row);
    __builtin_prefetch(row + fit->n_features + target);
    __builtin_prefetch(row + fit->n_features + target + fit->n_targets - 1);
}

/* The lanes of several targets are more streams through memory than the CPU can follow. So at each
 * step, fetch what one lane will read and write in its next LANES steps. */
INLINE void fetch_for_lane(const solver *solver, const lf_series *s, int target, int64_t position,
                           const lf_estimates *out)
{
    const lf_small_fit *fit = solver->fit;
    const int n_params = fit->n_features + fit->fit_intercept;
    if (s->n_columns == fit->n_features + 1 || position + LANES > s->n_positions)
        return;
    for (int k = 0; k < LANES; k++)
        fetch_row(fit, s, target, position + k);
    for (int t = 0; t < fit->n_targets; t++) {
        const int64_t at = t * out->n_rows + output_row_of(s, position);
        prefetch_doubles(out->params + at * n_params, LANES * n_params);
        prefetch_doubles(out->bse + at * n_params, LANES * n_params);
        __builtin_prefetch(out->rsquared + at, 1);
        __builtin_prefetch(out->n_obs + at, 1);
        __builtin_prefetch(out->forecast + at, 1);
    }
}

/* to = from + the sums of one row. */
INLINE void add_steady_row(const steady *t, vdd *to, const vdd *from, const vec *row)
{
    for (int j = 0; j < t->n_values; j++) {
        vec minus_shift = v_sub(v_set(0), t->shift[j]), gap = v_add(row[j], minus_shift);
        const vdd value = t->shifted[j] = (vdd){gap, v_sum_error(row[j], minus_shift, gap)};
        *to++ = vdd_add(*from++, value);
        for (int i = 0; i < MIN(j, t->n_features); i++)
            *to++ = vdd_fma(t->shifted[i], value, *from++);
        *to++ = vdd_fma(value, value, *from++);
    }
}

/* Give the solver the records of front + back. */
INLINE void enter_windows(solver *s, const steady *t, const vdd *front, int64_t length)
{
    const lf_record *r = &s->layout;
    s->entries[LF_N_OBS] = s->entries[r->hi] = v_set((double)length);
    s->entries[r->lo] = v_set(0);
    for (int j = 1, k = 0; j <= t->n_values; j++) {
        s->entries[r->shift_hi + j] = t->shift[j - 1];
        s->entries[r->shift_lo + j] = v_set(0);
        FOR_FACTORS(i, j, r) {
            const vdd sum = vdd_add(front[k], t->back[k]);
            s->entries[r->hi + lf_record_index(r, i, j)] = sum.hi;
            s->entries[r->lo + lf_record_index(r, i, j)] = sum.lo;
            k++;
        }
    }
}

/* The windows of [start, stop), which steady_length() has passed. Each part begins with the window
 * before its own, for the forecast. The last part may overlap the one before it. */
FUNCTION void slide_steadily(solver *solver, const steady *t, const lf_series *s, int target,
                             int64_t start, int64_t stop, int64_t length, const lf_estimates *out)
{
    const int64_t part = (stop - start + LANES - 1) / LANES, n = t->n_values, size = t->n_sums;
    int64_t first[LANES], row[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        first[lane] = MIN(start + lane * part, stop - part);
        row[lane] = -1;
    }
    for (int64_t k = 0; k < length; k++)
        gather_row(t, s, target, first, k - length, t->rows + k * n);
    memset(t->front + length * size, 0, (size_t)size * sizeof(vdd));
    for (int64_t step = 0, k = 0; step <= part; step++, k = k + 1 < length ? k + 1 : 0) {
        if (k == 0) {
            memcpy(t->shift, t->rows + (length - 1) * n, (size_t)n * sizeof(vec));
            memset(t->back, 0, (size_t)size * sizeof(vdd));
            for (int64_t i = length - 1; i >= 0; i--)
                add_steady_row(t, t->front + i * size, t->front + (i + 1) * size, t->rows + i * n);
        }
        fetch_for_lane(solver, s, target, first[step % LANES] + step + LANES, out);
        vec *next = t->rows + k * n;
        gather_row(t, s, target, first, step, next);
        enter_windows(solver, t, t->front + k * size, length);
        add_steady_row(t, t->back, t->back, next);
        vec enough = solve_entries(solver, row, out);
        for (int j = 1; j <= t->n_features; j++) {
            solver->entries[j] = next[j - 1];
            solver->entries[solver->layout.pitch + j] = v_set(0);
        }
        UNROLL for (int lane = 0; lane < LANES; lane++)
            row[lane] = step < part ? output_row_of(s, first[lane] + step) : -1;
        forecast_entries(solver, v_set((double)length), enough, row, out);
    }
}
