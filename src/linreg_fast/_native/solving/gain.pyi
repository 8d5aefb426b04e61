from linreg_fast._native.sums import Sums

MAX_ERROR_GAIN: float

def error_gain(sums: Sums) -> float: ...
