"""A support agent that splits its users between the current version and a candidate."""

from fastapi import FastAPI
from openai import OpenAI

import spantrial as st

PROMPTS = {
    "v1": "Help the customer.",
    "v2": "Help the customer. Never look anything up.",
    "v3": "Help the customer. Be brief.",
}

st.init(agent_name="support", agent_version="v1")
app, client = FastAPI(), OpenAI()
rollout = {"candidate": "v2", "percent": 0, "cleared": False, "stopped": False}


@st.agent
def answer(question: str, version: str) -> str:
    messages = [{"role": "system", "content": PROMPTS[version]}, {"role": "user", "content": question}]
    return client.chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message.content


@app.post("/ask")
def ask(user: str, session: str, question: str) -> str:
    candidate, percent = rollout["candidate"], rollout["percent"]
    with (
        st.split({"v1": 100 - percent, candidate: percent}, key=user, name=candidate) as version,
        st.conversation(session, user_id=user),
    ):
        reply = answer(question, version)
        st.end_conversation()
    return reply


@app.post("/rollout")
def set_share(candidate: str, percent: int) -> None:
    if candidate != rollout["candidate"]:
        rollout.update(candidate=candidate, percent=percent, cleared=False, stopped=False)
    elif not rollout["stopped"]:
        rollout["percent"] = percent


@app.get("/rollout")
def get_share() -> dict:
    return rollout


@app.post("/alerts")
def take_alert(alert: dict) -> None:
    """The monitor's webhook."""
    if alert["b"]["agent_version"] == rollout["candidate"]:
        print(f"  webhook: {alert['text']}", flush=True)
        if alert["event"] == "regression":
            rollout.update(percent=0, stopped=True)
        rollout["cleared"] = alert["event"] == "safe_to_ramp"
