"""The analyses of BehaVR (Jarin et al.)."""
