"""The built-in recipes, the recipe registry, and the pipeline that runs a model on a stream."""
