"""LlamaIndex's `Fireworks` and `FireworksEmbedding`. Both ignore the variable unless `api_base` is passed."""

import os
from typing import Literal

from llama_index.core import VectorStoreIndex
from llama_index.core.schema import TextNode
from llama_index.core.tools import FunctionTool
from llama_index.embeddings.fireworks import FireworksEmbedding
from llama_index.llms.fireworks import Fireworks

BASE = os.environ["FIREWORKS_API_BASE"]
GREETING = "[simulated] I received 1 message."


def weather(city: Literal["Pune"]) -> str:
    """The weather in a city."""
    return f"31 C in {city}"


llm = Fireworks(api_base=BASE, is_function_calling=True)  # its default model is a Llama
assert llm.complete("hi").text == GREETING
assert list(llm.stream_complete("hi"))[-1].text == GREETING
assert str(llm.predict_and_call([FunctionTool.from_defaults(weather)], "Weather?")) == "31 C in Pune"

embedder = FireworksEmbedding("embeddinggemma-2", api_base=BASE)
texts = ["The Kaveri flows east.", "Tea grows in Assam."]
index = VectorStoreIndex([TextNode(text=text) for text in texts], embed_model=embedder)
answer = index.as_query_engine(llm, similarity_top_k=1).query(texts[1])
assert [node.text for node in answer.source_nodes] == texts[1:], answer
assert answer.response.startswith("[simulated]"), answer
