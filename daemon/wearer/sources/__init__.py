"""Sources of samples: programs that publish to the daemon, and their installers."""
