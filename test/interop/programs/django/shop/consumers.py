def take_order(payload):
    """Refuses what has gone bad."""
    item = payload.body["item"]
    if item.startswith("bad"):
        print(f"> refused {item}", flush=True)
        payload.nack()
    else:
        print(f"> took {item}", flush=True)
        payload.ack()
