# A model server has no requests, so its batching worker waits on an empty queue.
# Run: python3 $PROGRAM 2>&1 | tee server.log
# State: idle
import os
from http.server import BaseHTTPRequestHandler, HTTPServer
from multiprocessing import Process, Queue

prompts, replies = Queue(), Queue()


def predict():
    while True:
        replies.put(prompts.get().upper())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        prompts.put(self.path)
        self.send_response(200, replies.get())
        self.end_headers()


Process(target=predict, daemon=True).start()
server = HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler)
print("READY", flush=True)
server.serve_forever()
