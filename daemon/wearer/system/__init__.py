"""Operating system integration: systemd, Steam and desktop notifications."""
