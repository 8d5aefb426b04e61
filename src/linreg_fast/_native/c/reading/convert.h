/* Read a column of any dtype as float64.
 *
 * A type with more digits than float64 is read as a coarse and a fine part. With
 * a shift, each part has the shift's part subtracted before they are added, so
 * 1,800,000,000,000,000,001 keeps its last digit. Without one, the fine parts go
 * to the block's `low` panel. */

INLINE int has_two_parts(const block *b, int j)
{
    return b->table->columns[j].type >= LF_INT64 || b->table->offsets;
}

INLINE double from_float16(uint16_t bits)
{
    /* Avoids subnormal float32, which another library may have set the CPU to read as 0. */
    uint32_t exponent = bits >> 10 & 31, moved = (exponent + !exponent + 102) << 23;
    float unit, size = (float)((bits & 0x3FF) + (exponent ? 0x400 : 0));
    memcpy(&unit, &moved, sizeof unit);
    size = exponent < 31 ? size * unit : bits & 0x3FF ? NAN : INFINITY;
    return bits & 0x8000 ? -size : size;
}

/* Halves of 32 bits convert exactly, and with instructions that AVX2 has. */
INLINE double from_uint32(uint32_t x) { return (double)(int32_t)(x ^ 0x80000000u) + 0x1p31; }

#define READ(ctype, p) (*(ctype *)memcpy(&(ctype){0}, p, sizeof(ctype)))

INLINE lf_dd from_64_bits(uint64_t bits, int is_signed)
{
    uint32_t upper = (uint32_t)(bits >> 32);
    double coarse = is_signed ? (double)(int32_t)upper : from_uint32(upper);
    return (lf_dd){coarse * 0x1p32, from_uint32((uint32_t)bits)};
}

INLINE lf_dd read_value(lf_type type, const char *p, lf_dd tick)
{
    switch (type) {
    case LF_FLOAT64: return dd_of(READ(double, p));
    case LF_FLOAT32: return dd_of(READ(float, p));
    case LF_FLOAT16: return dd_of(from_float16(READ(uint16_t, p)));
    case LF_BOOL: return dd_of(READ(uint8_t, p) != 0);
    case LF_INT8: return dd_of(READ(int8_t, p));
    case LF_INT16: return dd_of(READ(int16_t, p));
    case LF_INT32: return dd_of(READ(int32_t, p));
    case LF_UINT8: return dd_of(READ(uint8_t, p));
    case LF_UINT16: return dd_of(READ(uint16_t, p));
    case LF_UINT32: return dd_of(from_uint32(READ(uint32_t, p)));
    case LF_INT64: return from_64_bits(READ(uint64_t, p), 1);
    case LF_UINT64: return from_64_bits(READ(uint64_t, p), 0);
    case LF_TIME: {
        lf_dd ticks = from_64_bits(READ(uint64_t, p), 1);
        lf_dd seconds = dd_mul(dd_sum(ticks.hi, ticks.lo), tick);
        return (lf_dd){READ(int64_t, p) == INT64_MIN ? NAN : seconds.hi, seconds.lo}; /* NaT */
    }
    default: { /* long double is only split, so no sum depends on its format */
        long double value = READ(long double, p);
        double coarse = (double)value;
        return (lf_dd){coarse, isfinite(coarse) ? (double)(value - coarse) : 0};
    }
    }
}

/* With a constant type and stride, the compiler vectorises these loops. */
INLINE void convert_as(lf_type type, const char *restrict p, ptrdiff_t stride, int rows,
                       lf_dd tick, lf_dd shift, double *restrict out, double *restrict low)
{
    if (type >= LF_INT64 && low) {
        for (int r = 0; r < rows; r++) {
            lf_dd value = read_value(type, p + r * stride, tick);
            out[r] = value.hi;
            low[r] = value.lo;
        }
        return;
    }
    for (int r = 0; r < rows; r++) {
        lf_dd value = read_value(type, p + r * stride, tick);
        out[r] = type >= LF_INT64 ? (value.hi - shift.hi) + (value.lo - shift.lo)
                                  : value.hi - shift.hi;
    }
}

FUNCTION void convert(const lf_column *c, int64_t start, int rows, lf_dd shift, double *out,
                      double *low)
{
    const char *p = c->data + start * c->stride;
    ptrdiff_t stride = c->stride;
    char native[BLOCK_ROWS * sizeof(long double)];
    if (c->swapped) {
        for (int r = 0; r < rows; r++)
            for (int byte = 0; byte < c->size; byte++)
                native[r * c->size + byte] = p[r * stride + c->size - 1 - byte];
        p = native;
        stride = c->size;
    }
#define CASE(type, size)                                                   \
    case type:                                                             \
        if (stride == 0)                                                   \
            convert_as(type, p, 0, rows, c->tick, shift, out, low);        \
        else if (stride == (size))                                              \
            convert_as(type, p, size, rows, c->tick, shift, out, low);     \
        else                                                               \
            convert_as(type, p, stride, rows, c->tick, shift, out, low);   \
        break;
    switch (c->type) {
        CASE(LF_FLOAT64, 8) CASE(LF_FLOAT32, 4) CASE(LF_FLOAT16, 2) CASE(LF_BOOL, 1)
        CASE(LF_INT8, 1) CASE(LF_INT16, 2) CASE(LF_INT32, 4) CASE(LF_INT64, 8)
        CASE(LF_UINT8, 1) CASE(LF_UINT16, 2) CASE(LF_UINT32, 4) CASE(LF_UINT64, 8)
        CASE(LF_TIME, 8) CASE(LF_LONG_DOUBLE, (ptrdiff_t)sizeof(long double))
    }
#undef CASE
}

INLINE int is_missing(const lf_column *c, int64_t row)
{
    double value, low;
    if (c->type == LF_FLOAT64 && !c->swapped)
        value = READ(double, c->data + row * c->stride);
    else
        convert(c, row, 1, dd_of(0), &value, &low);
    return isnan(value) || (c->mask && c->mask[row * c->mask_stride]);
}
