"""The ALVR source: the tap installer and its diagnostics."""
