"""Send a video to `unite serve`: python http_client.py http://127.0.0.1:8000 VIDEO"""

import os
import sys

import httpx

server, video = sys.argv[1:]
with open(video, "rb") as file:
    headers = {"X-API-Key": os.environ.get("UNITE_API_KEY", "")}
    answer = httpx.post(f"{server}/predict", files={"file": file}, headers=headers, timeout=60).json()
print(answer.get("error") or answer["label"])
