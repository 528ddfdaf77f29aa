"""Runs ONNX files for another process: pickled (file, inputs) in, and a list of outputs back.

It is a script, and imports nothing of the project, so that it can run beside an old NumPy.
"""

import pickle
import sys

import numpy as np
import onnxruntime


def session_of(file):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def run(file, inputs):
    """Each output's rows, for all the inputs."""
    session = session_of(file)
    source = session.get_inputs()[0].name
    answers = [session.run(None, {source: each}) for each in inputs]
    names = [output.name for output in session.get_outputs()]
    return {name: np.vstack([each[n] for each in answers]) for n, name in enumerate(names)}


def send(message, stream):
    pickle.dump(message, stream)
    stream.flush()


if __name__ == "__main__":
    send(onnxruntime.__version__, sys.stdout.buffer)
    while sys.stdin.buffer.peek(1):
        # NumPy 1 cannot unpickle NumPy 2's arrays.
        file, shape, values = pickle.load(sys.stdin.buffer)
        try:
            answer = run(file, np.frombuffer(values).reshape(shape))
            send({name: rows.tolist() for name, rows in answer.items()}, sys.stdout.buffer)
        except Exception as error:
            send(str(error), sys.stdout.buffer)
