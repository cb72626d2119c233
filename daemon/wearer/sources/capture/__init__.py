"""`wearer capture`: publishes the samples of a running VR runtime. `docs/capture.md` describes it."""
