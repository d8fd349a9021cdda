"""Prices a batch of orders, and stops once it has seen every price."""

import asyncio
import os

import faststream
import faststream_stomp
import stompman

server = stompman.ConnectionParameters("127.0.0.1", int(os.environ["STOMP_PORT"]), "guest", "guest")
broker = faststream_stomp.StompBroker(stompman.Client([server]))
app = faststream.FastStream(broker, logger=None)
prices = []


@broker.subscriber("orders")
@broker.publisher("prices")
async def price(item: str, count: int) -> str:
    if count < 0:
        print(f"> refused {item}", flush=True)
        raise faststream.exceptions.NackMessage
    return f"{item} costs {count * 3}"


@broker.subscriber("prices")
async def show(line: str) -> None:
    print(f"> {line}", flush=True)
    prices.append(line)
    if len(prices) == 4:
        app.exit()


@app.after_startup
async def order() -> None:
    await broker.publish({"item": "tea", "count": 1}, "orders")
    batch = {"air": -1, "jam": 2, "oil": 3, "rye": 4}
    await broker.publish_batch(*({"item": item, "count": count} for item, count in batch.items()), destination="orders")


asyncio.run(app.run())
