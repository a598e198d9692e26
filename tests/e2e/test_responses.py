"""Stored responses, which live on the replica that made them."""

import json
import uuid

import openai
import pytest

from support import until
from support.load import official_client
from support.servers import Server

USAGE = {"input_tokens": 70, "output_tokens": 50}


class ResponseStore(Server):
    """It keeps responses as vLLM does, under the id that a request asks for."""

    def __init__(self):
        super().__init__(self.route, listing=[{"id": "chat"}])
        self.stored = {}

    def route(self, call):
        _, _, _, name, action = [*call.path.split("/"), "", ""][:5]
        body = json.loads(call.body or "{}")
        if (name or body.get("previous_response_id")) not in {None, *self.stored}:
            return call.answer(status=404)
        if name and call.command == "DELETE":
            return call.answer({"id": self.stored.pop(name)["id"], "deleted": True})
        if name:
            return call.answer(self.stored[name] | ({"status": "cancelled"} if action == "cancel" else {}))
        made = {"id": body.get("request_id", f"resp_{uuid.uuid4().hex}"), "output": [], "model": self.url}
        made["previous_response_id"] = body.get("previous_response_id")
        made |= {"status": "queued"} if body.get("background") else {"status": "completed", "usage": USAGE}
        self.stored[made["id"]] = made
        if not body.get("stream"):
            return call.answer(made)
        call.begin_stream()
        data = json.dumps({"type": "response.completed", "response": made})
        call.chunk(f"event: response.completed\ndata: {data}\n\n".encode())
        return call.chunk(b"")


def client_for(front, key):
    return official_client(front.url, key["Authorization"].split()[1]).responses


def test_any_gateway_finds_a_response_for_its_team_alone(keep, gateway, keys_file, new_key):
    engines = [keep(ResponseStore()) for _ in range(3)]
    keys = [new_key("--team", team) for team in "aab"]
    fronts = [gateway(engines, "--keys", keys_file) for _ in range(2)]
    maker, colleague, stranger = (client_for(fronts[min(place, 1)], key) for place, key in enumerate(keys))
    first = maker.create(model="chat", input="a")
    for _ in range(3):
        (event,) = colleague.create(model="chat", input="b", previous_response_id=first.id, stream=True)
        assert (event.response.model, event.response.previous_response_id) == (first.model, first.id)
        assert colleague.retrieve(event.response.id) == event.response
    assert colleague.cancel(first.id).status == "cancelled"

    own_id = next(name for each in engines for name in each.stored if first.id.startswith(name))
    seen = sum(len(each.calls) for each in engines)
    for name in (first.id, own_id):
        for attempt in (stranger.retrieve, stranger.cancel, stranger.delete):
            with pytest.raises(openai.NotFoundError, match="there is no response"):
                attempt(name)
        with pytest.raises(openai.NotFoundError, match="there is no response"):
            stranger.create(model="chat", input="b", previous_response_id=name)
    assert sum(len(each.calls) for each in engines) == seen
    assert not stranger.create(model="chat", input="c", extra_body={"request_id": own_id}).id.startswith(own_id)

    maker.delete(first.id)
    with pytest.raises(openai.NotFoundError):
        maker.retrieve(first.id)
    until(lambda: sum(front.metric("davit_output_tokens_total", team="a") for front in fronts) == 4 * 50)


def test_a_background_response_is_charged_once_it_has_finished(keep, gateway, keys_file, new_key):
    engine, key = keep(ResponseStore()), new_key("--max-concurrent", "1")
    front = gateway([engine], "--keys", keys_file)
    client = client_for(front, key)
    queued = client.create(model="chat", input="a", background=True)
    assert client.retrieve(queued.id).status == "queued"
    with pytest.raises(openai.RateLimitError):
        client.create(model="chat", input="b")
    next(iter(engine.stored.values())).update(status="completed", usage=USAGE)
    until(lambda: (front.metric("davit_prompt_tokens_total"), front.metric("davit_output_tokens_total")) == (70, 50))
