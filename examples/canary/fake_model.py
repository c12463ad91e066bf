"""Stands in for OpenAI's chat API. It often fails when its prompt forbids looking things up."""

import random

from fastapi import FastAPI

app = FastAPI()


@app.post("/v1/chat/completions")
async def complete(request: dict) -> dict:
    prompt, question = (message["content"] for message in request["messages"])
    fails = random.Random(question).random() < (0.5 if "Never look" in prompt else 0.02)
    text = "I am not sure." if fails else "It arrives on Friday."
    return {
        "id": "chat-1",
        "object": "chat.completion",
        "created": 1,
        "model": request["model"],
        "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}],
        "usage": {"prompt_tokens": 200 + len(prompt) // 4, "completion_tokens": len(text) // 4},
    }
