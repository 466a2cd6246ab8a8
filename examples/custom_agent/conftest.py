"""Adds the agent `one-shot`: it asks the model for one bash script, runs it and submits."""

from openai import OpenAI

from pytest_edgebench.agents.protocol import Installation


class OneShot:
    needs_model = True
    default_continue = "none"
    wires = ("chat",)

    def install(self, task, settings):
        return Installation(version="1.0")

    def run(self, session, resume):
        client = OpenAI(base_url=f"{session.model.host_url}/v1", api_key=session.model.token)
        question = f"{session.prompt}\n\nReply with one bash script and nothing else."
        reply = client.chat.completions.create(
            model=session.settings.model, messages=[{"role": "user", "content": question}]
        )
        session.run(reply.choices[0].message.content, timeout=600)
        session.run("edgebench-submit")  # a game refuses it, which is no failure
        return 0


def pytest_edgebench_agents():
    return {"one-shot": OneShot}
