"""Results as a JSON header and arrays, in a file or a pickle, and back."""
