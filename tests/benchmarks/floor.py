"""The lower-bound reference: a loop that only receives and decodes each sample. Usage: floor.py ADDRESS"""

import sys

import msgpack
import zmq

socket = zmq.Context().socket(zmq.PULL)
socket.bind(sys.argv[1])
print('{"event": "ready"}', flush=True)
while msgpack.unpackb(socket.recv())["type"] != "end":
    pass
print('{"event": "stream_end"}', flush=True)
sys.stdin.read()
