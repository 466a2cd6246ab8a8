"""`react` on Anthropic's messages."""

from __future__ import annotations

from pytest_edgebench.agents.react.conversation import (
    TOOL,
    TOOL_SCHEMA,
    Action,
    Answer,
    CallFailed,
    Conversation,
    without_nulls,
)
from pytest_edgebench.gateway.loose_json import Object, as_object, as_objects, as_text, parse

_LEAST_MAX_TOKENS = 2000


class Messages(Conversation):
    wire = "messages"
    _max_tokens = 64_000

    def say(self, text: str) -> None:
        self.messages.append({"role": "user", "content": [{"type": "text", "text": text}]})

    def ask(self) -> Answer:
        content, text, actions = [], "", []
        for block in map(without_nulls, as_objects(self._reply().get("content"))):
            if block.get("type") == "text":
                if not as_text(block.get("text")).strip():
                    continue  # the service refuses an empty text, also one of its own
                text += block["text"]
            elif block.get("type") == "tool_use":
                given = block.get("input")
                block["input"] = as_object(parse(given) if isinstance(given, str) else given)
                actions.append(Action.from_call(as_text(block.get("id")), block["input"]))
            content.append(block)
        if content:
            self.messages.append({"role": "assistant", "content": content})
        return Answer(text, actions)

    def report(self, results: list[tuple[Action, str]]) -> None:
        blocks = [
            {"type": "tool_result", "tool_use_id": action.call_id, "content": text}
            for action, text in results
        ]
        self.messages.append({"role": "user", "content": blocks})

    def _reply(self) -> Object:
        while True:
            try:
                return self._client.ask(self._request())
            except CallFailed as error:
                too_many = error.status == 400 and "max_tokens" in str(error)
                if not too_many or self._max_tokens <= _LEAST_MAX_TOKENS:
                    raise
                self._max_tokens //= 2  # the format wants a limit, and each model has its own

    def _request(self) -> Object:
        *earlier, last = self.messages
        marked = last["content"][-1] | {"cache_control": {"type": "ephemeral"}}
        request: Object = {
            "model": self._model,
            "max_tokens": self._max_tokens,
            "system": self.system,
            "messages": [*earlier, last | {"content": [*last["content"][:-1], marked]}],
        }
        if self.use_tools:
            request["tools"] = [TOOL | {"input_schema": TOOL_SCHEMA}]
        if self._effort:
            request |= {"thinking": {"type": "adaptive"}, "output_config": {"effort": self._effort}}
        return request
