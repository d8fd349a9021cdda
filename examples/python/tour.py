"""A tour of Stompgate with stomp.py."""

import os
import queue
import time
from urllib.parse import urlsplit

import stomp

SHOWN = ("redelivered", "kubemq-sequence", "correlation-id", "stomp-error")

url = urlsplit(os.environ.get("KUBEMQ_STOMP_URL") or "tcp://localhost:61613")
run = f"python-{time.time_ns() // 1_000_000}"
arrived = queue.Queue()


class Listener(stomp.ConnectionListener):
    # These run on the thread that reads heart-beats, so they only hand the frame over.
    def on_message(self, frame):
        arrived.put(frame)

    def on_error(self, frame):
        arrived.put(frame)


def receive():
    frame = arrived.get(timeout=20)
    if frame.cmd == "ERROR":
        raise SystemExit(f"{frame.headers['message']}: {frame.body}")
    shown = [f"{name}:{frame.headers[name]}" for name in SHOWN if name in frame.headers]
    print(frame.headers["destination"], f'"{frame.body}"', *shown, flush=True)
    return frame


connection = stomp.Connection12([(url.hostname, url.port)], heartbeats=(10_000, 10_000))
connection.set_listener("tour", Listener())
connection.connect(wait=True)

# A queue: refuse a job, get it again, and accept it.
jobs = f"/queue/{run}/jobs"
connection.subscribe(jobs, id="jobs", ack="client-individual")
connection.send(jobs, "job 1")
connection.nack(receive().headers["ack"])
connection.ack(receive().headers["ack"])

# Events: * stands for one segment, so the humidity does not arrive.
connection.subscribe(f"/topic/{run}/*/temperature", id="temperatures")
connection.send(f"/topic/{run}/kitchen/humidity", "60")
connection.send(f"/topic/{run}/kitchen/temperature", "21")
connection.send(f"/topic/{run}/garage/temperature", "12")
receive()
receive()

# The store: send first, and replay afterwards.
door = f"/topic-store/{run}/door"
connection.send(door, "opened")
connection.send(door, "closed")
connection.subscribe(door, id="door", headers={"start-from": "first"})
receive()
receive()

# Commands and queries: a failure or a timeout is a reply with a stomp-error header.
connection.subscribe("/reply/tour", id="replies")
for pattern in ("command", "query"):
    for wish in ("succeed", "fail", "ignore"):
        headers = {"reply-to": "/reply/tour", "correlation-id": f"{pattern}-{wish}", "timeout": "3000"}
        connection.send(f"/{pattern}/demo", wish, headers=headers)
        receive()

# Answer a query: subscribe as a responder, and send the answer to the request's reply-to.
shout = f"/query/{run}/shout"
connection.subscribe(shout, id="shout", headers={"stompgate-responder": "true"})
connection.send(shout, "hello", headers={"reply-to": "/reply/tour"})
request = receive()
connection.send(request.headers["reply-to"], request.body.upper())
receive()

print("Idle for 35 s, on heart-beats alone", flush=True)
time.sleep(35)
connection.send(jobs, "job 2")
connection.ack(receive().headers["ack"])
connection.disconnect(receipt="bye")
