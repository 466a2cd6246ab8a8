"""`react` on OpenAI's chat completions and responses."""

from __future__ import annotations

import secrets

from pytest_edgebench.agents.react.conversation import (
    TOOL,
    TOOL_SCHEMA,
    Action,
    Answer,
    Conversation,
    without_nulls,
)
from pytest_edgebench.gateway.loose_json import Object, as_object, as_objects, as_text, content_text

_FUNCTION = TOOL | {"parameters": TOOL_SCHEMA}


class Chat(Conversation):
    wire = "chat"

    def ask(self) -> Answer:
        choices = as_objects(self._client.ask(self._request()).get("choices"))
        said = as_object(choices[0].get("message")) if choices else {}
        text = content_text(said.get("content"))
        calls = [_read_call(call) for call in as_objects(said.get("tool_calls"))]
        message: Object = {"role": "assistant", "content": text or "(no text)"}
        if calls:
            message |= {"content": text or None, "tool_calls": [call for call, _ in calls]}
        if reasoning := as_text(said.get("reasoning_content")):  # who sends it wants it back
            message["reasoning_content"] = reasoning
        self.messages.append(message)
        return Answer(text, [action for _, action in calls])

    def report(self, results: list[tuple[Action, str]]) -> None:
        for action, text in results:
            self.messages.append({"role": "tool", "tool_call_id": action.call_id, "content": text})

    def _request(self) -> Object:
        request: Object = {
            "model": self._model,
            "messages": [{"role": "system", "content": self.system}, *self.messages],
            "stream_options": {"include_usage": True},
        }
        if self.use_tools:
            request["tools"] = [{"type": "function", "function": _FUNCTION}]
        if self._effort:
            request["reasoning_effort"] = self._effort
        return request


def _read_call(call: Object) -> tuple[Object, Action]:
    """The call as it goes back to the service, with any fields of its own, and what it asks for."""
    call_id = as_text(call.get("id")) or f"call_{secrets.token_hex(6)}"
    arguments = as_text(as_object(call.get("function")).get("arguments"))
    action = Action.from_call(call_id, arguments)
    # Some services refuse a history that holds arguments they cannot parse.
    function = {"name": TOOL["name"], "arguments": "{}" if action.command is None else arguments}
    return call | {"id": call_id, "type": "function", "function": function}, action


class Responses(Conversation):
    wire = "responses"

    def ask(self) -> Answer:
        items = as_objects(self._client.ask(self._request()).get("output"))
        self.messages += map(without_nulls, items)
        said = (content_text(i.get("content")) for i in items if i.get("type") == "message")
        calls = (item for item in items if item.get("type") == "function_call")
        return Answer(
            "".join(said),
            [Action.from_call(as_text(c.get("call_id")), c.get("arguments")) for c in calls],
        )

    def report(self, results: list[tuple[Action, str]]) -> None:
        for action, text in results:
            output = {"type": "function_call_output", "call_id": action.call_id, "output": text}
            self.messages.append(output)

    def _request(self) -> Object:
        request: Object = {
            "model": self._model,
            "instructions": self.system,
            "input": self.messages,
            # The service stores nothing, so its reasoning travels with us.
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }
        if self.use_tools:
            request["tools"] = [{"type": "function", "strict": False, **_FUNCTION}]
        if self._effort:
            request["reasoning"] = {"effort": self._effort}
        return request
