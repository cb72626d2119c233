"""The reference implementation of the papers' pipeline. Usage: papers.py ADDRESS DIRECTORY PERSON_COUNT

It uses a list of floats per sample, pandas statistics per block, one scikit-learn `predict_proba` per group and block,
a majority vote and a CSV file. Like the daemon, it reports the vote before it writes the block.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import msgpack
import numpy as np
import pandas as pd
import zmq
from sklearn.ensemble import RandomForestClassifier

from wearer_models.core.channels import CHANNELS, PARTS, SENSOR_GROUPS
from wearer_models.core.samples import concatenate_samples
from wearer_models.simulation import simulate

COLUMNS = {
    group: [c for part in PARTS.values() if part.group == group for c in part.channels] for group in SENSOR_GROUPS
}


def compute_statistics(block):
    table = pd.DataFrame([block.min(), block.max(), block.mean(), block.std(), block.median()]).fillna(0)
    return {group: table[columns].to_numpy().ravel() for group, columns in COLUMNS.items()}


def train_forests(person_count):
    blocks, labels = [], []
    for person in range(person_count):
        samples = concatenate_samples(simulate(person, 30, rate=72))
        for _, block in pd.DataFrame(samples.values, columns=CHANNELS).groupby(samples.time // 1):
            blocks.append(compute_statistics(block))
            labels.append(person)
    return {
        group: RandomForestClassifier(100).fit([block[group] for block in blocks], labels) for group in SENSOR_GROUPS
    }


def run_receiver(address, directory, forests):
    socket = zmq.Context().socket(zmq.PULL)
    socket.bind(address)
    print('{"event": "ready"}', flush=True)
    rows, second, votes = [], 0, Counter()
    with (directory / "recording.csv").open("w") as archive:
        while (message := msgpack.unpackb(socket.recv()))["type"] != "end":
            if message["time"] >= second + 1:
                second += 1
                block = pd.DataFrame(rows, columns=["time_s", *CHANNELS])
                for group, features in compute_statistics(block).items():
                    votes[int(np.argmax(forests[group].predict_proba([features])))] += 1
                print(json.dumps({"event": "vote", "t": second, "best": votes.most_common(1)[0][0]}), flush=True)
                block.to_csv(archive, header=second == 1, index=False)
                rows = []
            rows.append([message["time"], *message["values"]])
    print('{"event": "stream_end"}', flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    run_receiver(sys.argv[1], Path(sys.argv[2]), train_forests(int(sys.argv[3])))
