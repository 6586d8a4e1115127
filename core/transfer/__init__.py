"""Sources to Arrow batches, and batches to packages or the warehouse."""
