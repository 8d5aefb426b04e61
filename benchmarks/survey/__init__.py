"""Calls drawn at random, each raced against the obvious code in another library.

The benchmark suite times the calls that we thought of. This looks for the slow ones beside them.
"""
