"""A Chat Completions model that follows the plan in the user's message, and notes when it was asked.

It looks only at the two ends of a request, so that its own work does not grow with the history.
"""

import json
import re
import socketserver
import sys
import time

PLAN = re.compile(rb"plan-(\d+)-(\d+)-([01])-(\d+)")  # serial, allowed calls, gated calls, delay in ms
ANSWERED = re.compile(rb'"tool_call_id": ?"call_(\d+)"')
STREAM = re.compile(rb'"stream": ?true')
BEGAN = re.compile(rb"began at ([\d.]+)")
END = 32_000
runs = {}


def next_message(body, now):
    plan = PLAN.search(body[:END])
    serial, calls, gated, delay = map(int, plan.groups())
    tail = body[-END:]
    last = ANSWERED.match(tail, max(tail.rfind(b'"tool_call_id"'), 0))
    done = int(last[1]) if last else 0
    run = runs.setdefault(plan[0].decode(), {"first": now, "requests": 0, "wrong": 0})
    run["requests"] += 1
    if done <= calls:
        run.update(steps=done, last=now)
        run["wrong"] += bool(done) and (b"page %d " % done not in tail or len(body) < done * 1000)
    elif began := BEGAN.search(tail):
        run["began"] = float(began[1])
    else:
        run["wrong"] += 1
    if delay:
        time.sleep(delay / 1000)
    if done == calls + gated:
        return {"role": "assistant", "content": f"Finished {plan[0].decode()}"}
    name, arguments = (
        ("get_page", {"number": done + 1}) if done < calls else ("deploy", {"service": f"web-{serial}"})
    )
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"index": 0, "id": f"call_{done + 1:04}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def complete(body):
    message = next_message(body, time.monotonic())
    choice = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    tokens = len(body) // 4
    usage = {"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10}
    reply = {"id": f"chatcmpl-{time.monotonic_ns()}", "created": 0, "model": "bench", "usage": usage}
    if STREAM.search(body[:500] + body[-END:]):
        reply |= {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
        return "text/event-stream", f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n"
    reply |= {"object": "chat.completion", "choices": [choice | {"message": message}]}
    return "application/json", json.dumps(reply)


class Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        while request := self.rfile.readline():
            length = 0
            while header := self.rfile.readline().strip():
                if header.lower().startswith(b"content-length:"):
                    length = int(header[15:])
            body = self.rfile.read(length)
            if len(body) < length:
                return
            kind, text = ("application/json", json.dumps(runs)) if request[:3] == b"GET" else complete(body)
            head = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(text)}\r\n\r\n"
            self.wfile.write((head + text).encode())


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024


if __name__ == "__main__":
    with Server(("127.0.0.1", int(sys.argv[1])), Handler) as server:
        print("ready", flush=True)
        server.serve_forever()
