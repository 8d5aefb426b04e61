"""Whatever the user has, as batches of rows. ``recognise.py`` is the way in."""
