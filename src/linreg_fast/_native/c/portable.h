/* The settings for code that must run on every CPU. */
#include "api.h"
#define TARGET
#include "instruction_sets/compiler.h"

/* Without the instruction, fma() is a slow library call, so dd.h uses Dekker's split instead. */
#ifdef FP_FAST_FMA
#define HAS_FMA 1
#else
#define HAS_FMA 0
#endif

#include "arithmetic/dd.h"
