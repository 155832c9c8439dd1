"""LangChain's `Fireworks` and `FireworksEmbeddings`, which read no variable for the URL."""

import os

from langchain_fireworks import Fireworks, FireworksEmbeddings

BASE = os.environ["FIREWORKS_API_BASE"]

llm = Fireworks(model="accounts/fireworks/models/mixtral-8x7b-instruct", base_url=f"{BASE}/completions", max_tokens=50)
assert llm.batch(["hi", "[INST] hello [/INST]"]) == ["[simulated] I received 1 message."] * 2

embeddings = FireworksEmbeddings(model="embeddinggemma-2")
embeddings.client.base_url = BASE
texts = ["The Kaveri flows east.", "Tea grows in Assam."]
rivers, tea = embeddings.embed_documents(texts)
assert rivers != tea == embeddings.embed_query(texts[1])
