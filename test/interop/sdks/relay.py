"""The relay of relay.ts on KubeMQ's Python SDK."""

import asyncio
import json
import sys

import kubemq
from kubemq.pubsub.events_store_subscription import EventStoreStartPosition

options = {"address": sys.argv[1], "client_id": "relay"}
pubsub = kubemq.PubSubClient(**options)
queues = kubemq.QueuesClient(**options)
requests = kubemq.CQClient(**options)


def content(message):
    return {"body": message.body, "metadata": message.metadata, "tags": dict(message.tags)}


def texts(result):
    return [message.body.decode() for message in result.messages]


def report(error):
    print(error, file=sys.stderr, flush=True)


def answer(response_type, request):
    if request.body != b"ignore":
        error = "refused" if request.body == b"fail" else ""
        requests.send_response_message(response_type(request, is_executed=not error, error=error, **content(request)))


async def settle_on_another_stream():
    async with kubemq.AsyncQueuesClient(**options) as client:
        await client.send_queue_message(kubemq.QueueMessage(channel="async", body=b"job"))
        await (await client.receive_queue_messages("async", 1, 20)).reject_all()
        again = await client.receive_queue_messages("async", 1, 20)
        await again.ack_all()
        return again.messages[0].receive_count


def check(_event):
    request = {"channel": "work", "timeout_in_seconds": 20}
    cached = {**request, "cache_key": "k", "cache_ttl_in_seconds": 60}
    queues.create_queues_channel("own")
    queues.send_queue_messages_batch([kubemq.QueueMessage(channel="own", body=body) for body in (b"a", b"b", b"c")])
    seen = {
        "executed": requests.send_command(kubemq.CommandMessage(body=b"hello", **request)).is_executed,
        "answers": [requests.send_query(kubemq.QueryMessage(body=body, **cached)).body.decode() for body in (b"hello", b"cached")],
        "listed": [[channel.name, channel.incoming.waiting] for channel in queues.list_queues_channels("own")],
        "peeked": texts(queues.peek_queue_messages("own", 2, 20)),
        "pulled": texts(queues.pull("own", 2, 20)),
        "purged": queues.ack_all_queue_messages("own", 1),
        "deleted": queues.delete_queues_channel("own"),
        "asyncDeliveries": asyncio.run(settle_on_another_stream()),
        "version": pubsub.ping().version.split("-")[1],
    }
    print("checked", json.dumps(seen), flush=True)


def relay_event(event):
    pubsub.publish_event(kubemq.EventMessage(channel="out.events", **content(event)))


def relay_stored(event):
    pubsub.send_event_store(kubemq.EventStoreMessage(channel="out.store", **content(event)))


errors = {"on_error_callback": report}
pubsub.subscribe_to_events(kubemq.EventsSubscription("check", check, **errors))
pubsub.subscribe_to_events(kubemq.EventsSubscription("in.*", relay_event, **errors))
pubsub.subscribe_to_events_store(
    kubemq.EventsStoreSubscription("in.store", relay_stored, events_store_type=EventStoreStartPosition.StartFromFirst, **errors)
)
requests.subscribe_to_commands(kubemq.CommandsSubscription("work", lambda command: answer(kubemq.CommandResponse, command), **errors))
requests.subscribe_to_queries(kubemq.QueriesSubscription("work", lambda query: answer(kubemq.QueryResponse, query), **errors))

while True:
    for job in queues.receive_queue_messages("in.queue", 10, 60).messages:
        print("deliveries", job.receive_count, flush=True)
        if job.receive_count == 1:
            job.nack()
        else:
            queues.send_queue_message(kubemq.QueueMessage(channel="out.queue", **content(job)))
            job.ack()
