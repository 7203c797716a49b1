"""A small chat server on loopback, which says what it is told to."""

import json
import select
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

SILENCE = object()


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        self.answer(200, json.dumps({"data": [{"id": "coder", "max_model_len": self.server.context}]}))

    def do_POST(self):
        server, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt, reply = request["messages"][-1]["content"], "OK"
        server.headers.append({name.title(): value for name, value in self.headers.items()})
        if request["max_tokens"] > 1:
            server.prompts.append(prompt)
            reply = server.script(prompt)
        if reply is SILENCE:
            if select.select([self.connection], [], [], 30)[0]:
                server.hung_up.set()
        elif isinstance(reply, tuple):
            self.answer(reply[0], json.dumps({"error": {"message": reply[1]}}))
        else:
            usage = {"prompt_tokens": min(server.cuts_at, len(str(request["messages"])) // 4)}
            chunk = {"choices": [{"delta": {"content": reply}, "finish_reason": "stop"}], "usage": usage}
            self.answer(200, f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n")

    def log_message(self, *args):
        pass


class ChatServer(ThreadingHTTPServer):
    """`script` turns a prompt into a reply, into a status and a message, or into SILENCE."""

    context, cuts_at, block_on_close = 8192, 10**6, False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.script = f"http://127.0.0.1:{self.server_port}/v1", lambda prompt: "I cannot tell."
        self.prompts, self.headers, self.hung_up = [], [], Event()
        Thread(target=self.serve_forever, args=[0.02], daemon=True).start()


def block(path, old, new):
    return f"{path}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"
