"""The run folder: keys, the manifest and atomic partitions."""
