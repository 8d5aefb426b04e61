/* The kernel body, compiled once per instruction set on top of its primitives.
 *
 * Rows pass through in blocks. A block is packed into a panel of float64
 * columns, which absorbs every dtype and layout; screened for missing values
 * and weights; and then multiplied, tile by tile, while the next block is
 * prefetched. Each header uses only those above it. */
#include "vector.h"
#include "dd.h"
#include "dd_vector.h"
#include "prefetch.h"
#include "block.h"
#include "pack.h"
#include "screen.h"
#include "sums.h"
#include "tiles.h"
#include "slab.h"
#include "gram.h"
#include "gram_fast.h"
#include "gram_exact.h"
#include "eliminate.h"
#include "predict.h"
#include "project.h"
#include "totals.h"
#include "scores.h"
#include "records.h"
#include "solve_records.h"
#include "fading.h"
#include "estimates.h"
#include "groups.h"
#include "windows.h"

FUNCTION int64_t gram_add(void *work, const lf_table *table, int64_t start, int64_t stop)
{
    gram *g = work;
    block_attach(&g->block, table);
    return g->exact ? add_exact(g, start, stop) : add_fast(g, start, stop);
}

FUNCTION void gram_end(void *work)
{
    gram *g = work;
    if (!g->exact)
        finish_fast(g);
    flush(g);
}

const lf_kernel KERNEL = {
    .name = KERNEL_NAME,
    .gram_bytes = gram_bytes,
    .gram_begin = gram_begin,
    .gram_add = gram_add,
    .gram_end = gram_end,
    .rows_bytes = rows_bytes,
    .read = read_rows,
    .predict = predict,
    .project = project,
    .scores_bytes = scores_bytes,
    .add_scores = add_scores,
    .groups_bytes = groups_bytes,
    .add_to_groups = add_to_groups,
    .add_to_levels = add_to_levels,
    .merge_groups = merge_groups,
    .solve_groups_bytes = solve_groups_bytes,
    .solve_groups = solve_groups,
    .roll_bytes = roll_bytes,
    .slide = slide,
    .expand = expand,
    .merge = merge,
    .eliminate = eliminate,
    .dd_axpy = dd_axpy,
    .dd_dot = dd_dot,
};
