"""What is kept of columns that are too many for their products to be summed."""

from linreg_fast._sums.moments import Moments


class Margins(Moments):
    """Counts, and each column's mean, range and squares. To its sums, every column is a target."""

    @property
    def n_features(self) -> int:
        return len(self.schema.features)
