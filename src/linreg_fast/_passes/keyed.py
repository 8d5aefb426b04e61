from linreg_fast._passes.groups import GroupSums  # noqa: F401
