"""From a model source to a callable on raw inputs."""
