"""The constants that cut work into parts. Small ones let a few rows cross every border."""

MODULES = {
    "BATCH_VALUES": ["_sums.batch"],
    "LABELLED_ROWS": ["_sums.batch"],
    "PIECE_VALUES": ["_sums.batch"],
    "SORTED_VALUES": ["_native.labels.labelled", "_sums.by_label"],
    "SHARED_ROWS": ["_core.labels", "_passes.within", "_solvers.effects.absorbed"],
    "TASK_VALUES": ["_native.team"],
    "TASK_ROWS": ["_native.team"],
    "SPARE_VALUES": ["_native.labels.labelled"],
    "CELLS_PER_LEVEL": ["_native.labels.schur"],
    "ROWS_PER_CELL": ["_native.by_code", "_passes.by_code"],
    "CHUNK_VALUES": ["_sources.plans"],
    "MIN_CHUNK_ROWS": ["_sources.plans"],
}
SMALL_TASKS = {"PIECE_VALUES": 1, "TASK_VALUES": 1, "TASK_ROWS": 64}


def tune(patch, **constants):
    for name, value in constants.items():
        for module in MODULES[name]:
            patch.setattr(f"linreg_fast.{module}.{name}", value)
