"""A custom MLServer runtime, since its scikit-learn one cannot take the softmax."""

from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse
from sklearn_softmax import softmax


class Softmax(MLModel):
    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        values = softmax(NumpyCodec.decode_input(payload.inputs[0]))
        output = NumpyCodec.encode_output("softmax", values)
        return InferenceResponse(model_name=self.name, outputs=[output])
