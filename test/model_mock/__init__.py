"""Loopback stand-ins for the providers of language models.

with ModelMock("anthropic") as mock:
    mock.add_to(db)
    mock.script(Reply(503), answer(mapping({"/custId": "/customer_id"})))
"""

from model_mock.replies import Received, Reply, answer, mapping, say
from model_mock.server import ModelMock

__all__ = ["ModelMock", "Received", "Reply", "answer", "mapping", "say"]
