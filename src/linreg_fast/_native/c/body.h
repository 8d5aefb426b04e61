/* The kernel body, compiled once per instruction set on top of its primitives.
 *
 *   block   the rows handled at a time: up to 256
 *   panel   a block packed as float64 columns, whatever the input's dtypes and layout
 *   entry   a value in a row of dummies or of a sparse matrix, with the feature that it is of
 *   tile    vector accumulators, held in registers, for the products of a few columns
 *   slab    a block of many columns, laid out so that vectors run across the columns
 *   record  the sums of one group or window, for a bundle of targets that have the same rows
 *   shift   a value near a column's mean, subtracted so that centring cancels few digits
 *
 * Each block is packed; screened for missing values and weights; and then multiplied, tile by
 * tile, while the next block is prefetched. Each header uses only those above it. */
#include "arithmetic/dd.h"
#include "arithmetic/vector.h"
#include "arithmetic/dd_vector.h"
#include "reading/prefetch.h"
#include "reading/block.h"
#include "reading/convert.h"
#include "reading/entries.h"
#include "reading/residuals.h"
#include "reading/pack.h"
#include "reading/screen.h"
#include "products/sums.h"
#include "products/tiles.h"
#include "products/slab.h"
#include "products/targets.h"
#include "products/gram.h"
#include "products/gram_fast.h"
#include "products/gram_exact.h"
#include "per_row/labels.h"
#include "products/by_code.h"
#include "products/slopes.h"
#include "per_row/combine.h"
#include "per_row/bounded.h"
#include "per_row/predict.h"
#include "per_row/project.h"
#include "per_row/leverage.h"
#include "per_row/totals.h"
#include "per_row/cells.h"
#include "per_row/scores.h"
#include "records/records.h"
#include "records/solve_records.h"
#include "records/fading.h"
#include "records/estimates.h"
#include "records/levels.h"
#include "records/runs.h"
#include "records/groups.h"
#include "records/group_models.h"
#include "records/group_scores.h"
#include "records/steady.h"
#include "records/windows.h"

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
    merge_into_result(g);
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
    .row_weights = row_weights,
    .level_means = level_means,
    .add_outer_rows = add_outer_rows,
    .sweep_cells = sweep_cells,
    .merge_groups = merge_groups,
    .solve_groups_bytes = solve_groups_bytes,
    .solve_groups = solve_groups,
    .roll_bytes = roll_bytes,
    .slide = slide,
    .expand = expand,
    .merge = merge,
    .try_slopes = try_slopes,
    .dd_axpy = dd_axpy,
    .dd_dot = dd_dot,
    .add_entries = add_entries,
    .sparse_rows = sparse_rows,
    .model_groups = model_groups,
    .predict_by_group = predict_by_group,
    .group_scores_bytes = group_scores_bytes,
    .score_by_group = score_by_group,
};
