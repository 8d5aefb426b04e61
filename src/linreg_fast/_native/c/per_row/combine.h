/* Combinations of a panel's columns in float64, as in a matrix multiplication. Whitened features
 * and the predictions of many targets are such. */

/* A tile: this many outputs for this many vectors of rows. A larger one loads less per product, but
 * must fit the registers. */
#define TILE_OUTPUTS 6
#define TILE_VECTORS (LANES == 8 ? 4 : 2)
#define TILE_ROWS (TILE_VECTORS * LANES)

/* Output i is start[i] plus the sum over j < width of factors[i pitch + j] (x_j - shift[j]). */
typedef struct {
    const double *factors, *start;
    ptrdiff_t pitch;
    int width;
    const double *shift; /* may be NULL */
} combination;

INLINE void combine_tiles(block *b, combination of, int count, double *out, ptrdiff_t pitch)
{
    fetch share = prefetch_share(&b->ahead, count * (of.width + 2));
    for (ptrdiff_t r = 0; r < b->padded; r += TILE_ROWS) {
        UNROLL for (int line = 0; line < TILE_ROWS; line += LINE_ROWS)
            prefetch(share, r + line);
        vec sum[TILE_OUTPUTS][TILE_VECTORS];
        UNROLL for (int i = 0; i < count; i++)
            UNROLL for (int v = 0; v < TILE_VECTORS; v++)
                sum[i][v] = v_set(0);
        for (ptrdiff_t j = 0; j < of.width; j++) {
            vec x[TILE_VECTORS];
            UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
                x[v] = v_load_once(COLUMN(b->panel, j) + r + v * LANES);
                x[v] = of.shift ? v_sub(x[v], v_set(of.shift[j])) : x[v];
            }
            UNROLL for (int i = 0; i < count; i++) {
                vec factor = v_set(of.factors[i * of.pitch + j]);
                UNROLL for (int v = 0; v < TILE_VECTORS; v++)
                    sum[i][v] = v_accumulate(sum[i][v], factor, x[v]);
            }
        }
        UNROLL for (int i = 0; i < count; i++)
            UNROLL for (int v = 0; v < TILE_VECTORS; v++)
                v_store(out + i * pitch + r + v * LANES, v_add(sum[i][v], v_set(of.start[i])));
    }
}

/* Write up to TILE_OUTPUTS columns. The panel must be finite up to a multiple of TILE_ROWS. */
FUNCTION void combine(block *b, combination of, int count, double *out, ptrdiff_t pitch)
{
    UNROLL for (int n = TILE_OUTPUTS; n > 0; n--)
        if (n == count && of.shift)
            combine_tiles(b, of, n, out, pitch);
        else if (n == count)
            combine_tiles(b, (combination){of.factors, of.start, of.pitch, of.width, NULL}, n, out,
                          pitch);
}
