"""From a spec to shards, and from shards to stored cells."""
