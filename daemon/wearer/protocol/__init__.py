"""The interfaces between processes: the wire codec, the publisher, events, status and the control client."""
