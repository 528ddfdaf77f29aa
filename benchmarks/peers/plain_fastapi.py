"""FastAPI as its manual advises for speed: an async handler, and a typed reply."""

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from sklearn_softmax import softmax

app = FastAPI()


class Question(BaseModel):
    model: str
    features: list[float]


class Answer(BaseModel):
    cluster: int
    softmax: list[float]


@app.post("/softmax")
async def predict(question: Question) -> Answer:
    values = softmax(np.array(question.features))
    return Answer(cluster=values.argmax(), softmax=values.tolist())
