"""`wearer watch`: `feed` polls the daemon into `state`, which `rendering` draws; `corrections` labels and retrains."""
