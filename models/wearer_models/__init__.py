"""Arrays in, arrays out: the sensor layout, blocks, features, recipes, voting and studies."""
